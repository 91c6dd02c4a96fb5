#pragma once

#include "core/kernel/description.hpp"

namespace tilesmith {

/// The inputs that leaders and finalists are verified on, besides the ordinary ones: what the type of each
/// buffer without a `range` carries, other values of each `runtime` scalar, the `exact_inputs`, and single
/// extremes if an output is a maximum or a minimum. For each buffer, a range comes before those that hold it.
std::vector<InputSet> input_sets_of(const Description& family);

}  // namespace tilesmith
