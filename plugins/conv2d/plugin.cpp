#include "plugins/common/sdk/plugin.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "conv2d_families.hpp"
#include "plugins/common/layer.hpp"
#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/fallback.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

Table constants(const Problem& p) {
  Table table = {
      {"dtype", name_of(p.dtype)},
      {"out_dtype", name_of(p.out_dtype)},
      {"nhwc", p.nhwc},
      {"x_nhwc", p.x_nhwc},
      {"channels", p.channels},
      {"height", p.height},
      {"width", p.width},
      {"filters", p.filters},
      {"groups", p.groups},
      {"filter_h", p.filter_y.size},
      {"filter_w", p.filter_x.size},
      {"stride_h", p.filter_y.stride},
      {"stride_w", p.filter_x.stride},
      {"dilation_h", p.filter_y.dilation},
      {"dilation_w", p.filter_x.dilation},
      {"pad_top", p.filter_y.pad_before},
      {"pad_left", p.filter_x.pad_before},
      {"conv_h", p.conv_height()},
      {"conv_w", p.conv_width()},
      {"has_bias", p.bias},
      {"activation", name_of(p.activation)},
      {"overlap", p.overlap},
  };
  append(table, pool_constants(p));
  return table;
}

std::vector<Argument> arguments(const Problem& p) {
  const auto tensor = [](bool nhwc, const char* count, const char* channels, const Expr& rows,
                         const Expr& columns) {
    return nhwc ? std::vector<Expr>{count, rows, columns, channels}
                : std::vector<Expr>{count, channels, rows, columns};
  };
  const auto view = [](bool nhwc) { return nhwc ? std::vector{0, 3, 1, 2} : std::vector<int>{}; };
  return {
      {.name = "batch", .type = "i64", .value = "batch"},
      {.name = "x",
       .type = storage_of(p.dtype),
       .shape = tensor(p.x_nhwc, "batch", "channels", p.height, "width"),
       .view = view(p.x_nhwc)},
      {.name = "w",
       .type = storage_of(p.dtype),
       .shape = tensor(p.nhwc, "filters", "channels // groups", "filter_h", "filter_w"),
       .magnitude = weight_magnitude(p.sum_length()),
       .density = weight_density(p.sum_length()),
       .weights = true,
       .view = view(p.nhwc)},
      bias_argument("bias", p.bias, p.out_dtype, p.filters),
      {.name = "y",
       .type = storage_of(p.out_dtype),
       .shape = tensor(p.nhwc, "batch", "filters", p.out_height(), p.out_width()),
       .role = "out",
       .view = view(p.nhwc)},
  };
}

/// How many of `inputs` a window ever covers: it skips the last few if they do not fill it, and a long stride
/// more.
std::int64_t covered(const Window& window, std::int64_t inputs) {
  const std::int64_t outputs = window.outputs(inputs);
  return std::clamp<std::int64_t>(window.reach(outputs) - window.pad_before, 0,
                                  std::min(inputs, outputs * window.size));
}

Key layout_key(std::string name, std::string help, const std::optional<Value>& fallback) {
  return {.name = std::move(name),
          .type = "choice",
          .help = std::move(help),
          .fallback = fallback,
          .optional = !fallback,
          .choices = {"nchw", "nhwc"},
          .aliases = {{"channels_first", "nchw"}, {"contiguous", "nchw"}, {"channels_last", "nhwc"}}};
}

/// The families for GPUs without wgmma, with the likeliest to be fast first.
std::vector<Describer<Problem>> fallback_families(const Problem& p) {
  std::vector<Describer<Problem>> preferred;
  if (p.channels <= 16 && p.sum_length() <= 512)
    append(preferred, {patch_mma_then_pool_family, patch_mma_family});
  preferred.push_back(depthwise_family);
  const bool fills_no_tile = p.group_filters() < 8;
  if (fills_no_tile || (p.dtype == DType::f32 && p.group_channels() <= 32))
    preferred.push_back(direct_family);
  if (fills_no_tile) preferred.push_back(tiled_family);
  append(preferred, {mma_family, implicit_family});
  return preferred;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  Problem p = parse_problem(keys);
  p.gpu = {device};
  const std::string reference = fmt::format(
      "conv2d_reference<{}, {}, reference::Activation::{}{}>", cuda_type_of(p.dtype),
      cuda_type_of(p.out_dtype), name_of(p.activation), reference_epilogue(p.epilogue, p.out_dtype));
  const std::int64_t sums = covered(p.pool_y, p.conv_height()) * covered(p.pool_x, p.conv_width());
  const std::int64_t pixels_read = covered(p.filter_y, p.height) * covered(p.filter_x, p.width);
  const std::int64_t outputs = p.out_height() * p.out_width();
  std::vector<Family> families = describe_families(p);
  append(families, then_pool_families(p));
  choose_fallback(families, p, fallback_families(p));
  Layer layer = {
      .dynamic = "batch",
      .dynamic_size = p.batch,
      .constants = constants(p),
      .args = arguments(p),
      .reference = {.source = "conv2d/reference.cu",
                    .launches = {strided_launch(
                        reference,
                        fmt::format("batch * groups * ceil_div(filters // groups, 16) * {}", outputs))}},
      .tolerance = sum_tolerance(p.dtype, p.out_dtype, p.sum_length()),
      .exact_tolerance = exact_sum_tolerance(p.out_dtype, p.activation),
      .sum_length = p.sum_length(),
      .flops = fmt::format("2.0 * batch * filters * {} * {}", sums, p.sum_length()),
      .bytes =
          fmt::format("{} * (batch * channels * {} + filters * {}) + {} * filters * (batch * {} + {:d})",
                      size_of(p.dtype), pixels_read, p.sum_length(), size_of(p.out_dtype), outputs, p.bias),
      .precision = precision_of(p.dtype, p.on_tensor_cores),
      .families = std::move(families),
  };
  add_epilogue(layer, p.epilogue, p.out_dtype,
               {.images = {"batch"},
                .rows = {"batch", p.out_height(), p.out_width()},
                .channels = p.filters,
                .inner = p.nhwc ? 1 : outputs,
                .image_size = p.filters * outputs});
  return layer;
}

}  // namespace
}  // namespace tilesmith::plugin::conv2d

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "conv2d",
      .help = "2-D convolution with fused bias, residual, activation and max pool",
      .keys = with_epilogue_keys(
          {
              dtype_key(),
              out_dtype_key(),
              f32_on_tensor_cores_key(),
              conv2d::layout_key("layout", "Order of the axes in the input, weights and output", "nchw"),
              conv2d::layout_key("input_layout", "Order of the axes in the input, if it differs from layout",
                                 {}),
              {.name = "batch", .type = "integer", .help = "Images", .dynamic = true},
              {.name = "channels", .type = "integer", .help = "Channels of the input"},
              {.name = "height", .type = "integer", .help = "Rows of the input"},
              {.name = "width", .type = "integer", .help = "Columns of the input"},
              {.name = "filters", .type = "integer", .help = "Channels of the output"},
              {.name = "filter_size", .type = "any", .help = "A number or [height, width]"},
              {.name = "stride", .type = "any", .help = "A number or [height, width]", .fallback = 1},
              {.name = "padding",
               .type = "any",
               .help = "Zeros around the input: a number, [height, width], [top, bottom, left, right], "
                       "\"same\" or \"valid\"",
               .fallback = 0},
              {.name = "dilation", .type = "any", .help = "A number or [height, width]", .fallback = 1},
              {.name = "groups",
               .type = "integer",
               .help = "Independent slices of the channels and filters",
               .fallback = 1},
              {.name = "bias",
               .type = "boolean",
               .help = "Add one value to each filter's sums",
               .fallback = false},
              activation_key(Activation::none, "Applied after the bias and before the pool"),
              {.name = "pool",
               .type = "any",
               .help = "Max pool, rounding down: a size, or { size, stride, padding }",
               .optional = true},
          },
          "Add an input that is shaped like the output, before the activation"),
      .examples =
          {R"({"dtype": "f16", "layout": "nhwc", "batch": 32, "channels": 64, "height": 56, "width": 56,
                       "filters": 64, "filter_size": 3, "padding": 1})",
           R"({"dtype": "f16", "layout": "nhwc", "batch": 32, "channels": 3, "height": 224, "width": 224,
                       "filters": 64, "filter_size": 7, "stride": 2, "padding": 3})",
           R"({"dtype": "f16", "layout": "nhwc", "batch": 32, "channels": 3, "height": 224, "width": 224,
                       "filters": 64, "filter_size": 7, "stride": 2, "padding": 3,
                       "pool": {"size": 3, "stride": 2, "padding": 1}})",
           R"({"dtype": "f16", "layout": "nhwc", "batch": 32, "channels": 96, "height": 56, "width": 56,
                       "filters": 96, "filter_size": 7, "padding": 3, "groups": 96})",
           R"({"dtype": "tf32", "layout": "nchw", "batch": 32, "channels": 64, "height": 56, "width": 56,
                       "filters": 64, "filter_size": 3, "padding": 1})",
           R"({"dtype": "f16", "layout": "nchw", "batch": 32, "channels": 8, "height": 56, "width": 56,
                       "filters": 64, "filter_size": 3, "pool": {"size": 3, "stride": 2, "padding": 1}})",
           R"({"dtype": "f16", "layout": "nchw", "batch": 32, "channels": 256, "height": 28, "width": 28,
                       "filters": 128, "filter_size": 1})",
           R"({"dtype": "f16", "layout": "nhwc", "batch": 32, "channels": 3, "height": 224, "width": 224,
                       "filters": 768, "filter_size": 16, "stride": 16})"},
      .describe = conv2d::describe,
      .files = conv2d::kernel_files,
      .vendors = {conv2d::cudnn_baseline()},
  };
}
