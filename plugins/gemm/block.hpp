#pragma once

#include <optional>
#include <string>

#include "plugins/common/spaces/product.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm {

/// Describes the kernel `gemm_<name>` in `gemm/<name>/kernel.cu`, which is built on block.cuh.
std::optional<Family> block_family(const Problem& problem, const std::string& name,
                                   AddProductSpace add_space);

}  // namespace tilesmith::plugin::gemm
