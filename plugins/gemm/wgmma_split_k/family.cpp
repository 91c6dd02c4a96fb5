#include "plugins/gemm/hopper/family.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> wgmma_split_k_family(const Problem& p) {
  const Sizes counts = part_counts(p);
  if (counts.empty()) return std::nullopt;
  return hopper::describe(p, "wgmma_split_k", counts);
}

}  // namespace tilesmith::plugin::gemm
