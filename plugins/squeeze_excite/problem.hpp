#pragma once

#include "plugins/common/blocks/gates.hpp"

namespace tilesmith::plugin::squeeze_excite {

/// Multiplies each channel of an image by a gate, which two small layers find from the image's means. See
/// docs/blocks.md.
struct Problem {
  DType dtype;
  std::int64_t batch, channels, height, width, squeeze;
  Activation squeeze_activation, gate_activation;
  bool overlap;
  Gpu gpu;

  std::int64_t pixels() const { return height * width; }
};

}  // namespace tilesmith::plugin::squeeze_excite
