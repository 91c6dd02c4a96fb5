#include "plugins/conv2d/implicit_gemm.hpp"

namespace tilesmith::plugin::conv2d {

std::optional<Family> mma_family(const Problem& problem) {
  return implicit_gemm_family(problem, "mma", add_mma_space);
}

}  // namespace tilesmith::plugin::conv2d
