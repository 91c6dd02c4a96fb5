#include "plugins/mlp/chain.hpp"

namespace tilesmith::plugin::mlp {

std::optional<Family> mma_chain_family(const Problem& problem) {
  return product_chain_family(problem, "mma_chain", add_mma_space);
}

}  // namespace tilesmith::plugin::mlp
