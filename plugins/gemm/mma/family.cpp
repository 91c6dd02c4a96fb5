#include "plugins/gemm/block.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> mma_family(const Problem& problem) {
  return block_family(problem, "mma", add_mma_space);
}

}  // namespace tilesmith::plugin::gemm
