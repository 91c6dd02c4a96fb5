#pragma once

// The arguments and launches that several families have.

#include "plugins/common/sdk/description.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm {

/// The struct of finish.cuh.
Argument finish_argument(const Problem& problem);

/// Those of a kernel that reads A and B and writes C.
std::vector<std::string> plain_arguments();

/// The values of PARTS: none if the problem has enough tiles for the GPU, or too short a k.
Sizes part_counts(const Problem& problem);

/// `parts`, which takes the bare sums of each part of k.
Argument parts_workspace();

/// Adds the launch of add_parts.cuh after those that the family has.
void add_sum_of_parts(Family& family, const Problem& problem);

}  // namespace tilesmith::plugin::gemm
