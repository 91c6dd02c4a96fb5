#include "plugins/conv2d/implicit_gemm.hpp"

namespace tilesmith::plugin::conv2d {

std::optional<Family> wmma_family(const Problem& problem) {
  return implicit_gemm_family(problem, "wmma", add_wmma_space);
}

}  // namespace tilesmith::plugin::conv2d
