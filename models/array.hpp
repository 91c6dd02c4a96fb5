#pragma once

#include <string>

#include "models/view.hpp"

namespace tilesmith::importing {

struct Array {
  Shape shape;
  std::vector<float> values;

  /// The elements that `view` visits, in its shape.
  Array viewed(const View& view) const;
  /// Its axes in this `order`, which names each once.
  Array transposed(const Shape& order) const { return viewed(View::dense(shape).transposed(order)); }
};

/// The `parts` one after another along an axis. The result has these `sides`.
Array joined(const std::vector<Array>& parts, const Shape& sides, std::size_t axis);

struct ScaleAndShift {
  double scale = 1, shift = 0;
};

/// What `x SIGN constant` does to x, for +, -, * and /.
ScaleAndShift effect_of(char sign, double constant);

/// Stored weights with one row for each output channel, and a bias. What follows them can be folded in.
struct Affine {
  Array weights;
  std::vector<float> bias;

  /// There is an effect, and a bias, for each channel.
  void fold(const std::vector<ScaleAndShift>& effects);
};

/// A buffer of weights that nothing can be folded into, such as quantised codes.
struct FixedWeights {
  std::string buffer;
  std::string dtype;  ///< "u8" or "i32". Empty for the layer's own.
  Array array;
};

}  // namespace tilesmith::importing
