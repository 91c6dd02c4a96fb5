#include "models/translate/translator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/lists.hpp"

namespace tilesmith::importing {

void refuse_mixing_items() {
  throw LeftAlone(
      "it works across the batch, and a network runs each item on its own; export the model with a batch of "
      "1");
}

TensorId Translator::positions(const std::string& name) {
  const double step = items.step_with_past(name);
  Array first{items.shape(name), {}};
  for (const double value : items.values(name))
    first.values.push_back(static_cast<float>(value - step * static_cast<double>(items.past())));
  return after_cache(first, step);
}

TensorId Translator::after_cache(const Array& places, double step) {
  const Formula past = step == 1 ? Formula::input(1) : Formula::input(1) * step;
  return build.in_f32([&] {
    return build.pointwise(Formula::input(0) + past, {build.constant(places), build.graph().past.value()});
  });
}

TensorId Translator::tensor(const std::string& name) {
  // What has an axis of keys, such as a causal mask, is taken as it is with a full cache.
  if (items.is_folded(name) && items.counts_past(name) && !items.has_past_axis(node.output()))
    return positions(name);
  if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second;
  const Shape sides = items.shape(name);
  if (count_of(sides) == 0) throw LeftAlone(fmt::format("'{}' is empty", name));
  if (items.is_folded(name)) {
    const std::vector<double> values = items.values(name);
    return tensors_[name] = build.constant({sides, {values.begin(), values.end()}});
  }
  if (const Tensor& own = items.network().tensor(name);
      !items.network().is_constant(name) && !(own.is_stored && !own.other_type.empty()))
    throw LeftAlone(fmt::format("'{}' is not of f32, f16 or bf16", name));
  return tensors_[name] = build.constant(items.network().constant(name));
}

const Array& Translator::weights(std::size_t place) {
  const Array* array = build.values(input(place));
  if (array == nullptr) throw LeftAlone(fmt::format("its input '{}' must be a constant", node.input(place)));
  return *array;
}

TensorId Translator::indices(std::size_t place, std::int64_t side) {
  const TensorId given = input(place);
  if (build.values(given) == nullptr) return given;
  Array picks{shape(place), build.values(given)->values};
  const auto length = static_cast<float>(side);
  for (float& pick : picks.values) {
    if (pick >= length || pick < -length || side > 1 << 24)
      throw LeftAlone("one of its indices is out of range");
    if (pick < 0) pick += length;
  }
  return build.constant(std::move(picks));
}

std::vector<double> Translator::numbers(std::size_t place, const std::string& attribute) const {
  if (has(place)) return items.values(node.input(place));
  return node.numbers.contains(attribute) ? node.numbers.at(attribute) : std::vector<double>();
}

std::size_t Translator::axis(double number, std::size_t place) const {
  const auto rank = static_cast<double>(shape(place).size());
  if (!(number >= -rank && number < rank)) throw LeftAlone(fmt::format("its input has no axis {}", number));
  const auto axis = static_cast<std::size_t>(number < 0 ? number + rank : number);
  if (items.batch_axis(node.input(place)) == axis) refuse_mixing_items();
  return axis;
}

Shape Translator::axes_from(double first) const {
  const Shape all = axes_between(axis(first), shape(0).size());
  return axes({all.begin(), all.end()});
}

Shape Translator::axes(const std::vector<double>& numbers) const {
  std::set<std::size_t> all;
  for (const double number : numbers) all.insert(axis(number));
  return {all.begin(), all.end()};
}

TensorId Translator::broadcast_input(std::size_t place) {
  const Shape own = shape(place), sides = output_shape();
  const auto from = items.batch_axis(node.input(place)), to = items.batch_axis(node.output());
  if (own.size() > sides.size() || graph::broadcast_shape({own, sides}) != sides ||
      !std::equal(own.rbegin(), own.rend(), sides.rbegin(), [](auto a, auto b) { return a == 1 || a == b; }))
    throw LeftAlone(fmt::format("'{}' does not broadcast to one item of its output", node.input(place)));
  const std::size_t added = sides.size() - own.size();
  if (from ? to != *from + added || own[*from] != sides[*to] : to && *to >= added && own[*to - added] != 1)
    refuse_mixing_items();
  return input(place);
}

void Translator::define(const std::string& name, TensorId tensor) {
  const Shape sides = items.shape(name);
  if (build.graph().count(tensor) != count_of(sides))
    throw LeftAlone(fmt::format("the shape of '{}' does not follow from one item of its inputs", name));
  tensors_[name] = build.reshape(tensor, sides);
}

}  // namespace tilesmith::importing
