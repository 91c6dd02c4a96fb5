#pragma once

#include <optional>
#include <string>

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/sizes.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm::hopper {

/// Whether TMA and wgmma can read both operands as they are.
bool reads_in_place(const Problem& problem);

/// Describes `gemm/<name>/kernel.cu`, which is built on product.cuh. It repacks the operands that need it,
/// and searches these counts of `parts` of k. Nothing for true f32.
std::optional<Family> describe(const Problem& problem, const std::string& name, const Sizes& parts);

}  // namespace tilesmith::plugin::gemm::hopper
