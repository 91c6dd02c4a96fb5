#include "plugins/inverted_residual/strip.hpp"

namespace tilesmith::plugin::inverted_residual {

std::optional<Family> strips_family(const Problem& p) {
  if (p.gated()) return std::nullopt;
  return strip_family(
      p, "strips",
      {.entry = "inverted_residual_strips", .args = {"batch", "x", "packed_slices", "project_bias", "y"}});
}

}  // namespace tilesmith::plugin::inverted_residual
