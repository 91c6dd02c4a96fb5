#include "plugins/mlp/chain.hpp"

namespace tilesmith::plugin::mlp {

std::optional<Family> tiled_family(const Problem& problem) {
  return product_chain_family(problem, "tiled", add_simt_space);
}

}  // namespace tilesmith::plugin::mlp
