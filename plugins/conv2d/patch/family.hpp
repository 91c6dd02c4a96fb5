#pragma once

#include <optional>

#include "plugins/conv2d/patch/starts.hpp"

namespace tilesmith::plugin::conv2d::patch {

/// Describes the kernel in `conv2d/patch_<instruction>/kernel.cu`, which is built on product.cuh.
std::optional<Family> describe(const Problem& problem, Instruction instruction);

}  // namespace tilesmith::plugin::conv2d::patch
