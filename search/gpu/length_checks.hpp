#pragma once

#include "search/gpu/range_checks.hpp"

namespace tilesmith {

/// Verifies each placing at the edges of its second dynamic size. One that is wrong there gets a fault among
/// the `findings`, and one that cannot be checked serves only its tuned sizes. Gives notes.
std::vector<std::string> check_lengths(Stage& stage, const std::vector<Placing*>& placings,
                                       RangeFindings& findings);

}  // namespace tilesmith
