#pragma once

#include "core/base/json.hpp"
#include "models/view.hpp"

namespace tilesmith::importing {

/// How a convolution or a pool slides over an image. One in a single dimension has a height of 1.
struct Window {
  Shape size{1, 1}, stride{1, 1}, dilation{1, 1};
  Shape padding{0, 0, 0, 0};  ///< Top, bottom, left, right.

  /// How far it reaches along the height (0) or the width (1).
  std::int64_t reach(std::size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  /// At how many places it fits wholly into a side of this `length` and its padding.
  std::int64_t places(std::size_t axis, std::int64_t length) const;

  /// Why a max pool between these images cannot be a conv2d's `pool`. Empty if it can.
  std::string why_not_fused(const Shape& input, const Shape& output) const;
  Json fused_key() const;

  bool operator==(const Window&) const = default;
};

/// [images, channels, height, width], from that or from [images, channels, length].
Shape as_images(Shape shape);

/// The shortest way in which a config can write a size, a stride or a padding.
Json shortest(const Shape& values);

/// Those of a conv2d, without its type and epilogue.
Json convolution_keys(const std::string& layout, const Shape& images, std::int64_t filters,
                      const Window& filter, std::int64_t groups);

}  // namespace tilesmith::importing
