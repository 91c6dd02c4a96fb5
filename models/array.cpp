#include "models/array.hpp"

#include <algorithm>
#include <span>

namespace tilesmith::importing {
namespace {

/// Gives the end of what it wrote.
float* copy_walk(const View& view, std::size_t axis, const float* from, float* to) {
  const std::int64_t side = view.shape[axis], stride = view.strides[axis];
  if (axis + 1 < view.shape.size()) {
    for (std::int64_t i = 0; i < side; ++i) to = copy_walk(view, axis + 1, from + i * stride, to);
    return to;
  }
  for (std::int64_t i = 0; i < side; ++i) to[i] = from[i * stride];
  return to + side;
}

}  // namespace

Array Array::viewed(const View& view) const {
  if (view.is_dense(std::ssize(values))) return {view.shape, values};
  Array result{view.shape, std::vector<float>(count_of(view.shape))};
  if (result.values.size() == 1) result.values[0] = values.at(view.offset);
  if (result.values.size() > 1) copy_walk(view.coalesced(), 0, &values.at(view.offset), result.values.data());
  return result;
}

Array joined(const std::vector<Array>& parts, const Shape& sides, std::size_t axis) {
  Array all{sides, {}};
  const std::int64_t rows = count_of(sides, 0, axis);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const Array& part : parts) {
      const std::int64_t length = std::ssize(part.values) / rows;
      all.values.insert(all.values.end(), part.values.begin() + row * length,
                        part.values.begin() + (row + 1) * length);
    }
  }
  return all;
}

ScaleAndShift effect_of(char sign, double constant) {
  if (sign == '+' || sign == '-') return {1, sign == '+' ? constant : -constant};
  return {sign == '*' ? constant : 1 / constant, 0};
}

void Affine::fold(const std::vector<ScaleAndShift>& effects) {
  const std::size_t row = weights.values.size() / effects.size();
  for (std::size_t channel = 0; channel < effects.size(); ++channel) {
    const auto [scale, shift] = effects[channel];
    bias[channel] = static_cast<float>(bias[channel] * scale + shift);
    if (scale == 1) continue;
    for (float& weight : std::span(weights.values).subspan(channel * row, row))
      weight = static_cast<float>(weight * scale);
  }
}

}  // namespace tilesmith::importing
