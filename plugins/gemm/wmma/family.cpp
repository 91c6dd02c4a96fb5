#include "plugins/gemm/block.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> wmma_family(const Problem& problem) {
  return block_family(problem, "wmma", add_wmma_space);
}

}  // namespace tilesmith::plugin::gemm
