#pragma once

#include "plugins/common/blocks/depthwise.hpp"

namespace tilesmith::plugin {

/// A convolution that a block starts with, of images that have few channels.
struct Stem {
  Window window;
  bool is_planar;  ///< Whether x is nchw.

  Table constants() const {
    return {{"image_h", window.height},   {"image_w", window.width},      {"stem_h", window.out_height},
            {"stem_w", window.out_width}, {"stem_size", window.size},     {"stem_stride", window.stride},
            {"stem_top", window.pad_top}, {"stem_left", window.pad_left}, {"stem_planar", is_planar}};
  }

  Argument input(DType dtype, std::int64_t channels) const {
    if (!is_planar) return images_argument("x", dtype, window.height, window.width, channels, "in");
    return {
        .name = "x", .type = storage_of(dtype), .shape = {"batch", channels, window.height, window.width}};
  }
};

inline Key input_layout_key() {
  return choice_key("input_layout", {"nhwc", "nchw"}, "Order of the axes in the input of a stem");
}

inline bool reads_planes(const KeyReader& keys) {
  return keys.choice("input_layout", input_layout_key().choices) == 1;
}

}  // namespace tilesmith::plugin
