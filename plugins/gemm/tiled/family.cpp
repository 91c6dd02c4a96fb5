#include "plugins/gemm/block.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> tiled_family(const Problem& problem) {
  return block_family(problem, "tiled", add_simt_space);
}

}  // namespace tilesmith::plugin::gemm
