#include "plugins/mlp/chain.hpp"

namespace tilesmith::plugin::mlp {

std::optional<Family> wmma_chain_family(const Problem& problem) {
  return product_chain_family(problem, "wmma_chain", add_wmma_space);
}

}  // namespace tilesmith::plugin::mlp
