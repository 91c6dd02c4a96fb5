#include "norm_families.hpp"

namespace tilesmith::plugin::norm {

std::optional<Family> portable_family(const Problem& p) {
  return portable_team_family("norm_portable", p.sets());
}

std::optional<Family> team_family(const Problem& p) {
  if (p.columns * p.inner > max_size) return std::nullopt;
  return fast_team_family(p, "team", "norm_team", p.sets(),
                          {.reductions = p.kind == Kind::rms ? 1 : 2, .rewrites = true});
}

}  // namespace tilesmith::plugin::norm
