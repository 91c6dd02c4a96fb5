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

/// Throws an InputError if the buffer follows the length, but not in proportion.
bool is_per_token(const Description& family, const ArgumentRule& arg) {
  if (std::ranges::none_of(arg.shape, [&](const Formula& side) { return family.follows_length(side); }))
    return false;
  const auto count_at = [&](std::int64_t length) {
    const Plan plan{.buffers = family.kernel.shared_buffers(
                        family.at_length(length).variables(family.first_values(), 1))};
    return plan.find_buffer(arg.name)->count();
  };
  const auto& [name, tuned, most] = *family.length;
  const std::int64_t unit = count_at(1);
  for (const std::int64_t length : {std::int64_t{2}, tuned, most}) {
    if (arg.weights || count_at(length) != unit * length)
      throw InputError(
          fmt::format("its buffer '{}' is not one token after another along `{}`", arg.name, name));
  }
  return true;
}

std::string item_text(const Buffer& buffer) {
  return fmt::format("{}[{}]", name_of(buffer.type), fmt::join(buffer.shape, ", "));
}

}  // namespace

TILESMITH_JSON_FIELDS(Link, input, output, resident)

ItemBuffers item_buffers(const Description& family, std::int64_t size, bool may_update) {
  if (family.space_only) throw InputError("it has no kernel");
  if (!family.dynamic) throw InputError("it has no `dynamic` size that counts the items");
  if (family.has_shaped_output()) throw InputError("the shape of its output follows a parameter");
  const Plan one_item{.buffers = family.kernel.shared_buffers(family.variables(family.first_values(), size))};
  const auto follows_size = [&](const Formula& side) { return family.follows_size(side); };
  std::vector<Buffer> inputs, outputs, resident;
  std::vector<std::string> per_token;
  for (const ArgumentRule& arg : family.kernel.args) {
    if (arg.runtime)
      throw InputError(fmt::format("its scalar '{}' is `runtime`; give it a fixed value", arg.name));
    if (!arg.is_buffer() || is_scratch(arg.role)) continue;
    const Buffer& buffer = *one_item.find_buffer(arg.name);
    if (arg.role == Role::inout && !may_update)
      throw InputError(fmt::format("it changes '{}' in place", arg.name));
    if (is_per_token(family, arg)) per_token.push_back(arg.name);
    if (arg.role == Role::in && std::ranges::none_of(arg.shape, follows_size)) {
      resident.push_back(buffer);
    } else if (arg.weights || buffer.count() == 0 || !holds_items_in_a_row(family, arg)) {
      throw InputError(
          fmt::format("its buffer '{}' is not one item after another along `{}`", arg.name, *family.dynamic));
    } else {
      (arg.role == Role::in ? inputs : outputs).push_back(buffer);
    }
  }
  return {std::move(inputs), std::move(outputs), std::move(resident), std::move(per_token)};
}

Link link_of(const Description& family) {
  if (family.length) throw InputError("it has two dynamic sizes");
  auto [inputs, outputs, resident, per_token] = item_buffers(family, 1);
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
