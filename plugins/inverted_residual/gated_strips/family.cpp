#include "plugins/inverted_residual/excitation.hpp"
#include "plugins/inverted_residual/strip.hpp"

namespace tilesmith::plugin::inverted_residual {

std::optional<Family> gated_strips_family(const Problem& p) {
  if (!p.gated() || p.squeeze > most_squeeze) return std::nullopt;
  std::optional<Family> family = strip_family(p, "gated_strips",
                                              {.entry = "inverted_residual_squeeze_strips",
                                               .args = {"batch", "x", "packed_slices", "values", "parts"}});
  if (!family) return std::nullopt;
  return with_excitation(std::move(*family), p, "tiles_down * tiles_across * SPLIT");
}

}  // namespace tilesmith::plugin::inverted_residual
