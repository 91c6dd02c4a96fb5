#pragma once

// The host side of excitation.cuh, the second launch of the families with squeeze-and-excite.

#include "plugins/inverted_residual/stages.hpp"

namespace tilesmith::plugin::inverted_residual {

/// What it costs the second launch that each sum of the squeeze comes in so many `parts`.
inline double parts_clocks(const Problem& p, std::int64_t parts) {
  return real(parts * p.squeeze) / 8;
}

/// Completes a family that has only its first launch, which writes `values` and `parts`. The expression
/// `parts` says how many parts each sum has. Nothing if the second launch cannot fit.
std::optional<Family> with_excitation(Family family, const Problem& p, const std::string& parts);

}  // namespace tilesmith::plugin::inverted_residual
