#include "plugins/common/sdk/plugin.hpp"

#include "pool_families.hpp"

namespace tilesmith::plugin::pool {
namespace {

Table constants(const Problem& p) {
  return {{"dtype", name_of(p.dtype)},   {"nhwc", p.nhwc},
          {"is_max", p.is_max},          {"counts_padding", p.counts_padding},
          {"channels", p.channels},      {"height", p.y.inputs},
          {"width", p.x.inputs},         {"size_h", p.y.size},
          {"size_w", p.x.size},          {"stride_h", p.y.stride},
          {"stride_w", p.x.stride},      {"dilation_h", p.y.dilation},
          {"dilation_w", p.x.dilation},  {"pad_top", p.y.pad_before},
          {"pad_bottom", p.y.pad_after}, {"pad_left", p.x.pad_before},
          {"pad_right", p.x.pad_after},  {"out_h", p.y.outputs},
          {"out_w", p.x.outputs}};
}

Argument images(const Problem& p, std::string name, std::string role, const char* rows, const char* columns) {
  return {.name = std::move(name),
          .type = name_of(p.dtype),
          .shape = p.nhwc ? std::vector<Expr>{"batch", rows, columns, "channels"}
                          : std::vector<Expr>{"batch", "channels", rows, columns},
          .role = std::move(role),
          .view = p.nhwc ? std::vector{0, 3, 1, 2} : std::vector<int>{}};
}

std::int64_t inputs_read(const Axis& axis) {
  return std::min(axis.inputs, axis.outputs * axis.size);
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  // The partial sums of n values around 0 grow like the root of n, and so do their n errors together. In the
  // mean, that leaves about one rounding of 1.
  const Tolerance tolerance = p.is_max ? Tolerance{} : p.rounded_tolerance(4 * 0x1p-24, 8 * 0x1p-24);
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = constants(p),
          .args = {{.name = "batch", .type = "i64", .value = "batch"},
                   images(p, "x", "in", "height", "width"),
                   images(p, "y", "out", "out_h", "out_w")},
          .reference = {.source = "pool/reference.cu",
                        .launches = {strided_launch(fmt::format("pool_reference<{}>", cuda_type_of(p.dtype)),
                                                    "batch * channels * out_h * out_w")}},
          .tolerance = tolerance,
          .exact_tolerance = p.is_max ? Tolerance{} : p.rounded_tolerance(4 * 0x1p-24, 0),
          .sum_length = p.y.size * p.x.size,
          .flops = "1.0 * batch * channels * out_h * out_w * size_h * size_w",
          .bytes = fmt::format("{} * batch * channels * ({} + out_h * out_w)", size_of(p.dtype),
                               inputs_read(p.y) * inputs_read(p.x)),
          .precision = "f32",
          .families = describe_families(p)};
}

}  // namespace
}  // namespace tilesmith::plugin::pool

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  const std::string pair = "A number or [height, width]";
  return {
      .name = "pool",
      .help = "2-D max or average pool, over windows or whole images",
      .keys = operator_keys(
          "Type of x and y",
          {image_layout_key("Order of the axes in x and y"),
           {.name = "kind",
            .type = "choice",
            .help = "What it takes of each window",
            .fallback = "max",
            .choices = {"max", "average"},
            .aliases = {{"avg", "average"}, {"mean", "average"}}},
           {.name = "batch", .type = "integer", .help = "Images", .dynamic = true},
           {.name = "channels", .type = "integer", .help = "Channels of x and y"},
           {.name = "height", .type = "integer", .help = "Rows of x"},
           {.name = "width", .type = "integer", .help = "Columns of x"},
           {.name = "size", .type = "any", .help = "Of a window: a number, [height, width] or \"global\""},
           {.name = "stride", .type = "any", .help = pair + ". By default, size", .optional = true},
           {.name = "padding",
            .type = "any",
            .help = "A number, [height, width] or [top, bottom, left, right]",
            .fallback = 0},
           {.name = "dilation", .type = "any", .help = pair, .fallback = 1},
           {.name = "ceil_mode",
            .type = "boolean",
            .help = "Keep a last window that sticks out",
            .fallback = false},
           {.name = "count_padding",
            .type = "boolean",
            .help = "An average counts the padding as zeros",
            .fallback = true}}),
      .examples = {R"({"dtype": "f16", "layout": "nhwc", "kind": "average", "batch": 32, "channels": 2048,
                       "height": 7, "width": 7, "size": "global"})"},
      .describe = pool::describe,
      .files = pool::kernel_files,
  };
}
