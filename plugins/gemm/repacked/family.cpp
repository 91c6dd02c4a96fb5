#include "plugins/gemm/hopper/family.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> repacked_family(const Problem& p) {
  if (hopper::reads_in_place(p)) return std::nullopt;
  return hopper::describe(p, "repacked", {1});
}

}  // namespace tilesmith::plugin::gemm
