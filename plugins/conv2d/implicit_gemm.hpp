#pragma once

#include <optional>
#include <string>

#include "plugins/common/spaces/product.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {

/// Describes the kernel `conv2d_<name>` in `conv2d/<name>/kernel.cu`, which is built on implicit_gemm.cuh.
std::optional<Family> implicit_gemm_family(const Problem& problem, const std::string& name,
                                           AddProductSpace add_space);

}  // namespace tilesmith::plugin::conv2d
