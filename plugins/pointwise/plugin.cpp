#include "plugins/common/sdk/plugin.hpp"

#include <fmt/ranges.h>

#include "plugins/pointwise/checking.hpp"
#include "plugins/pointwise/sources.hpp"
#include "pointwise_families.hpp"

namespace tilesmith::plugin::pointwise {
namespace {

Table constants(const Problem& p) {
  std::vector<std::string> narrow, wide, reads;
  for (const std::vector<std::size_t>& parts : p.given.variables) {
    narrow.push_back(fmt::format("values[{}].at[i]", narrow.size()));
    wide.push_back(fmt::format("values[{}]", wide.size()));
    reads.push_back(parts.empty() ? "double(buffers.length)"
                                  : fmt::format("variable<{}>(buffers, point)", fmt::join(parts, ", ")));
  }
  std::string kernel_code = p.expression.kernel_code(narrow),
              reference_code = p.expression.reference_code(wide);
  if (const auto& type = p.integers) {
    kernel_code =
        fmt::format("rintf(fminf(fmaxf({}, {:.1f}f), {:.1f}f))", kernel_code, type->least, type->most);
    reference_code =
        fmt::format("rint(fmin(fmax(double({}), {:.1f}), {:.1f}))", reference_code, type->least, type->most);
  }
  return {{"dtype", name_of(p.dtype)},
          {"written", p.integers ? p.integers->in_cuda : name_of(p.dtype)},
          {"item", volume(p.given.shape)},
          {"length", p.length},
          {"max_length", p.max_length},
          {"per_token", p.given.is_per_token},
          {"averages", p.averages},
          {"input_count", std::ssize(p.given.inputs)},
          // For the kernels.
          {"axes", std::ssize(p.merged.shape)},
          {"sides", fmt::to_string(fmt::join(p.merged.shape, ", "))},
          {"sources", source_types(p.merged)},
          {"kernel_code", kernel_code},
          // For the reference.
          {"rank", std::ssize(p.given.shape)},
          {"shape", fmt::to_string(fmt::join(p.given.shape, ", "))},
          {"concat_axis", static_cast<std::int64_t>(p.given.concat_axis.value_or(0))},
          {"inputs", reference_inputs(p.given)},
          {"variables", fmt::to_string(fmt::join(reads, ", "))},
          {"reference_code", reference_code}};
}

std::vector<Expr> buffer_shape(const Sizes& item, bool has_batch, bool is_per_token) {
  std::vector<Expr> shape(item.begin(), item.end());
  if (is_per_token) shape.front() = "length";
  if (has_batch) shape.insert(shape.begin(), "batch");
  return shape;
}

std::vector<Argument> arguments(const Problem& p, const std::vector<formula::Bounds>& ranges) {
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"}};
  if (p.max_length > 0) args.push_back({.name = "length", .type = "i64", .value = "length"});
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const Input& input = p.given.inputs[i];
    args.push_back({.name = input.name,
                    .type = input.type.name,
                    .shape = buffer_shape(input.shape, !input.weights, input.is_per_token),
                    .magnitude = (ranges[i].high - ranges[i].low) / 2,
                    .centre = (ranges[i].high + ranges[i].low) / 2,
                    .weights = input.weights});
  }
  args.push_back({.name = "y",
                  .type = p.integers ? p.integers->name : name_of(p.dtype),
                  .shape = buffer_shape(p.given.shape, true, p.given.is_per_token),
                  .role = "out"});
  if (p.averages) args.back().shape.erase(args.back().shape.begin() + 1);
  return args;
}

/// Only the elements that are read count.
std::string bytes_moved(const Problem& p) {
  std::int64_t each = p.item() / (p.averages ? p.length : 1) *
                      (p.integers ? p.integers->bytes : size_of(p.dtype)),
               once = 0;
  for (const Input& input : p.given.inputs) {
    std::int64_t read = 1;
    for (const Side& side : input.sides) {
      if (side.stride != 0) read *= std::min(side.extent, side.length * (side.form == Form::linear ? 2 : 1));
    }
    read = std::min(read, volume(input.shape));
    if (p.given.is_per_token && input.sides.front().stride != 0)
      read = ceil_div(read, p.max_length) * p.length;
    (input.weights ? once : each) += read * input.type.bytes;
  }
  return fmt::format("batch * {} + {}", each, once);
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  const Checking checking = choose_checking(p);
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .max_length = p.max_length,
          .constants = constants(p),
          .args = arguments(p, checking.ranges),
          .reference = reference_of(p),
          .tolerance = checking.tolerance,
          .has_exact_check = false,  // There is no sum in which a term could hide.
          .sum_length = 1,
          .flops = fmt::format("{}.0 * batch * {}", p.expression.operations(), p.item()),
          .bytes = bytes_moved(p),
          .precision = "f32",
          .families = describe_families(p)};
}

}  // namespace
}  // namespace tilesmith::plugin::pointwise

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "pointwise",
      .help =
          "An expression over broadcast inputs, or a copy: transpose, slice, concat, pad, resize or gather",
      .keys = operator_keys(
          "Type of y",
          {{.name = "batch", .type = "integer", .help = "Items", .dynamic = true},
           {.name = "length",
            .type = "integer",
            .help = R"(A second dynamic size. A shape may begin with "length")",
            .optional = true,
            .dynamic = true},
           {.name = "max_length", .type = "integer", .help = "The largest length", .optional = true},
           {.name = "average",
            .type = "boolean",
            .help = "Makes y the mean over the length",
            .fallback = false},
           {.name = "shape", .type = "any", .help = "The sizes of one item of y"},
           {.name = "inputs",
            .type = "any",
            .help = "A list of { name, shape, dtype, weights, strides, offset, extent, pad, resize, gather, "
                    "range }"},
           {.name = "out_dtype",
            .type = "choice",
            .help = "Makes y the nearest integers of this type, for a mask or for indices",
            .optional = true,
            .choices = {"u8", "i32"}},
           {.name = "concat",
            .type = "any",
            .help = "{ axis, inputs }: joins those inputs. The expression calls the result concat",
            .optional = true},
           {.name = "expression",
            .type = "string",
            .help = "Each element of y, from the inputs' names. By default, a copy",
            .optional = true}}),
      .examples = {R"({"dtype": "f16", "batch": 32, "shape": [224, 224, 3],
                       "inputs": [{"name": "x", "shape": [3, 224, 224], "strides": [224, 1, 50176]}]})",
                   R"({"dtype": "f16", "batch": 32, "shape": [3136, 64],
                       "inputs": [{"name": "x", "shape": [64, 3136], "strides": [1, 3136]}]})"},
      .describe = pointwise::describe,
      .files = pointwise::kernel_files,
  };
}
