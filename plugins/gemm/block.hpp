#pragma once

#include <optional>
#include <string>

#include "plugins/common/spaces/product.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm {

/// Describes the kernel `gemm_<name>` in `gemm/<name>/kernel.cu`, which is built on block.cuh. With several
/// `parts` of k, its tiles suit about that many, and the caller adds the parameter PARTS.
std::optional<Family> block_family(const Problem& problem, const std::string& name, AddProductSpace add_space,
                                   std::int64_t parts = 1);

}  // namespace tilesmith::plugin::gemm
