#include "plugins/conv2d/implicit_gemm.hpp"

namespace tilesmith::plugin::conv2d {

std::optional<Family> implicit_family(const Problem& problem) {
  return implicit_gemm_family(problem, "implicit", add_simt_space);
}

}  // namespace tilesmith::plugin::conv2d
