// How an input is laid over y, for the host and the device alike.
#pragma once

namespace forms {

enum class Form { plain, constant, reflect, edge, wrap, nearest, linear, gather };

// These are ONNX's.
enum class Coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn
};
enum class Rounding { round_prefer_floor, round_prefer_ceil, floor, ceil };

}  // namespace forms
