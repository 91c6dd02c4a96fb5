#include "core/kernel/recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "core/kernel/scalar.hpp"

namespace tilesmith {
namespace {

/// A value as C++ text. It must stay on its line, or it would swallow the generated code after it.
std::string source_text(const Value& value) {
  if (value.is_bool()) return value.truthy() ? "true" : "false";
  if (value.is_list()) return fmt::to_string(fmt::join(transformed(value.as_list(), source_text), ", "));
  if (!value.is_string()) return value.repr();
  const std::string& text = value.as_string();
  const bool escapes = text.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos ||
                       text.find("/*") != std::string::npos || text.find('\\') != std::string::npos;
  if (escapes) {
    throw ExpressionError(value.repr() +
                          " cannot go into source code; remove the line break, comment or backslash");
  }
  return text;
}

std::string filled(const TextPattern& pattern, Variables variables) {
  std::string name = pattern.texts[0];
  for (std::size_t i = 0; i < pattern.holes.size(); ++i) {
    name += pattern.holes[i].evaluate(variables, source_text) + pattern.texts[i + 1];
  }
  return name;
}

Extent extent_of(const std::vector<Formula>& sizes, Variables variables) {
  Extent extent{1, 1, 1};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) extent.at(axis) = sizes[axis].integer(variables);
  return extent;
}

Combination combination_of(const ArgumentRule& rule, Variables variables) {
  return {*rule.combine,
          transformed(rule.combined_shape, [&](const Formula& side) { return side.integer(variables); })};
}

void require_room_to_crop(const ArgumentRule& rule, const Buffer& parts) {
  const Combination& whole = *parts.combination;
  for (std::size_t axis = 0; rule.combine == Combine::crop && axis < whole.shape.size(); ++axis) {
    const std::int64_t most = whole.shape.size() == parts.shape.size() ? parts.shape[axis] : parts.count();
    if (whole.shape[axis] < 0 || whole.shape[axis] > most)
      rule.combined_shape[axis].fail(
          fmt::format("'{}' has {} elements there, and not {}", rule.name, most, whole.shape[axis]));
  }
}

Buffer buffer_of(const ArgumentRule& rule, Variables variables) {
  constexpr double kMostElements = 0x1p56;  // Far beyond any GPU, and its bytes still fit 64 bits.
  Buffer buffer{.name = rule.name,
                .type = rule.type,
                .role = rule.role,
                .fill = rule.fill,
                .low = rule.low.number(variables),
                .high = rule.high.number(variables),
                .density = rule.density.number(variables),
                .weights = rule.weights,
                .constant = rule.constant};
  if (!(buffer.low <= buffer.high)) rule.high.fail("the range is empty; write it as [low, high]");
  if (!(buffer.density > 0 && buffer.density <= 1)) rule.density.fail("expected a share above 0 and up to 1");
  double count = 1;
  for (const Formula& side : rule.shape) {
    const std::int64_t size = buffer.shape.emplace_back(side.integer(variables));
    if (size < 0) side.fail(fmt::format("'{}' has a side of {}; sides cannot be negative", rule.name, size));
    count *= static_cast<double>(size);
    if (count > kMostElements)
      side.fail(fmt::format("'{}' does not fit any GPU; use smaller sizes", rule.name));
  }
  if (rule.combine) {
    buffer.combination = combination_of(rule, variables);
    require_room_to_crop(rule, buffer);
  }
  return buffer;
}

std::vector<std::int64_t> shape_of(const TensorMapRule& map, const Buffer& buffer, Variables variables) {
  if (map.shape.empty()) return buffer.shape;
  std::vector<std::int64_t> shape;
  double count = 1;
  for (const Formula& side : map.shape)
    count *= static_cast<double>(shape.emplace_back(side.integer(variables)));
  if (count != static_cast<double>(buffer.count())) {
    map.shape.front().fail(
        fmt::format("a tensor map's shape has {} elements, but '{}' has {}; make them the same", count,
                    buffer.name, buffer.count()));
  }
  return shape;
}

LaunchArgument argument_of(const ArgumentRule& arg, const std::vector<ArgumentRule>& args,
                           Variables variables) {
  if (arg.map) {
    const Buffer buffer = buffer_of(args[arg.map->buffer], variables);
    TensorMap map{
        shape_of(*arg.map, buffer, variables), {}, arg.map->swizzle.integer(variables), arg.map->tf32};
    for (const Formula& side : arg.map->box) map.box.push_back(side.integer(variables));
    for (const Formula& step : arg.map->steps) map.steps.push_back(step.integer(variables));
    return {.name = buffer.name, .type = buffer.type, .map = map};
  }
  LaunchArgument made{.name = arg.name, .type = arg.type, .via = arg.via};
  if (arg.value)
    made.bits =
        arg.value->evaluate(variables, [&](const Value& value) { return encode_scalar(arg.type, value); });
  for (const std::size_t place : arg.fields) made.fields.push_back(argument_of(args[place], args, variables));
  return made;
}

Launch launch_of(const LaunchRule& rule, const std::vector<ArgumentRule>& args, Variables variables) {
  Launch launch{.entry = filled(rule.entry, variables),
                .grid = extent_of(rule.grid, variables),
                .block = extent_of(rule.block, variables),
                .cluster = extent_of(rule.cluster, variables),
                .shared_memory = rule.shared_memory.integer(variables),
                .overlap = rule.overlap.holds(variables),
                .cooperative = rule.cooperative.holds(variables),
                .cap_grid = rule.cap_grid.holds(variables)};
  if (rule.device_launches)
    launch.device_launches = std::max<std::int64_t>(rule.device_launches->integer(variables), 1);
  for (const std::size_t place : rule.args) launch.args.push_back(argument_of(args[place], args, variables));
  return launch;
}

}  // namespace

Plan Recipe::plan(Variables variables) const {
  Plan made;
  for (const ArgumentRule& arg : args) {
    if (arg.is_buffer()) made.buffers.push_back(buffer_of(arg, variables));
  }
  for (const LaunchRule& rule : prepare) made.prepare.push_back(launch_of(rule, args, variables));
  for (const LaunchRule& rule : launches) made.launches.push_back(launch_of(rule, args, variables));
  return made;
}

Program Recipe::program(Variables variables, const std::string& target) const {
  Program made{.sources = sources, .target = target, .compiler = compiler};
  for (const TextPattern& flag : flags) made.flags.push_back(filled(flag, variables));
  for (const auto& [name, formula] : defines) made.defines[name] = formula.evaluate(variables, source_text);
  for (const ArgumentRule& arg : args) {
    if (!arg.constant.empty()) made.symbols.push_back(arg.constant);
  }
  for (const auto* rules : {&prepare, &launches}) {
    for (const LaunchRule& rule : *rules) add_once(made.entries, filled(rule.entry, variables));
  }
  return made;
}

std::vector<Buffer> Recipe::shared_buffers(Variables variables) const {
  std::vector<Buffer> buffers;
  for (const ArgumentRule& arg : args) {
    if (!arg.is_buffer() || is_scratch(arg.role)) continue;
    // The parts' own shape is left alone, as these values of the parameters may not give one.
    buffers.push_back(
        arg.combine
            ? Buffer{.name = arg.name, .type = arg.type, .combination = combination_of(arg, variables)}
                  .combined()
            : buffer_of(arg, variables));
  }
  return buffers;
}

}  // namespace tilesmith
