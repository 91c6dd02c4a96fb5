#include "core/kernel/link.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/serialize.hpp"

namespace tilesmith {
namespace {

/// True if the items lie one after the other: the first side other than 1 is a multiple of the size, and
/// no other follows it.
bool holds_items_in_a_row(const Description& family, const ArgumentRule& arg) {
  const auto follows = [&](const Formula& side) { return family.follows_size(side); };
  if (std::ranges::count_if(arg.shape, follows) != 1) return false;
  const auto axis = std::ranges::find_if(arg.shape, follows);
  const std::int64_t unit = axis->integer(family.variables(family.first_values(), 1));
  return std::ranges::all_of(std::array<std::int64_t, 4>{1, 2, 1021, family.size}, [&](std::int64_t size) {
    const std::vector<Value> variables = family.variables(family.first_values(), size);
    return axis->integer(variables) == unit * size &&
           std::all_of(arg.shape.begin(), axis,
                       [&](const Formula& side) { return side.integer(variables) == 1; });
  });
}

std::string item_text(const Buffer& buffer) {
  return fmt::format("{}[{}]", name_of(buffer.type), fmt::join(buffer.shape, ", "));
}

}  // namespace

TILESMITH_JSON_FIELDS(Link, input, output, resident)

ItemBuffers item_buffers(const Description& family, std::int64_t size) {
  if (family.space_only) throw InputError("it has no kernel");
  if (!family.dynamic) throw InputError("it has no `dynamic` size that counts the items");
  if (family.has_shaped_output()) throw InputError("the shape of its output follows a parameter");
  const Plan one_item{.buffers = family.kernel.shared_buffers(family.variables(family.first_values(), size))};
  const auto follows_size = [&](const Formula& side) { return family.follows_size(side); };
  std::vector<Buffer> inputs, outputs, resident;
  for (const ArgumentRule& arg : family.kernel.args) {
    if (arg.runtime)
      throw InputError(fmt::format("its scalar '{}' is `runtime`; give it a fixed value", arg.name));
    if (!arg.is_buffer() || is_scratch(arg.role)) continue;
    const Buffer& buffer = *one_item.find_buffer(arg.name);
    if (arg.role == Role::inout) throw InputError(fmt::format("it changes '{}' in place", arg.name));
    if (arg.role == Role::in && std::ranges::none_of(arg.shape, follows_size)) {
      resident.push_back(buffer);
    } else if (arg.weights || buffer.count() == 0 || !holds_items_in_a_row(family, arg)) {
      throw InputError(
          fmt::format("its buffer '{}' is not one item after another along `{}`", arg.name, *family.dynamic));
    } else {
      (arg.role == Role::in ? inputs : outputs).push_back(buffer);
    }
  }
  return {std::move(inputs), std::move(outputs), std::move(resident)};
}

Link link_of(const Description& family) {
  auto [inputs, outputs, resident] = item_buffers(family, 1);
  if (inputs.size() != 1 || outputs.size() != 1) {
    throw InputError(fmt::format("{} of its inputs and {} of its outputs grow with `{}`, not one of each",
                                 inputs.size(), outputs.size(), *family.dynamic));
  }
  return {inputs.front(), outputs.front(), std::move(resident)};
}

void require_joint(const Link& previous, const Link& next) {
  const Buffer &written = previous.output, &read = next.input;
  // With as many axes, another shape is another layout rather than a flattening.
  const bool fits = written.shape.size() == read.shape.size() ? written.shape == read.shape
                                                              : written.count() == read.count();
  if (written.type == read.type && fits) return;
  throw InputError(fmt::format("for one item it reads {}, but the layer before it writes {}", item_text(read),
                               item_text(written)));
}

}  // namespace tilesmith
