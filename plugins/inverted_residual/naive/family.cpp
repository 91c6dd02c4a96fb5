#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {

std::optional<Family> naive_family(const Problem& p) {
  Reference layers = layer_by_layer(p, /*is_reference=*/false);
  for (Launch& launch : layers.launches) launch.block = {"THREADS"};
  const Table only = {{"THREADS", 256}};
  return Family{.name = "naive",
                .params = {{"THREADS", {256}}},
                .start = {only},
                .portable = only,
                .scratch = std::move(layers.scratch),
                .launches = std::move(layers.launches)};
}

}  // namespace tilesmith::plugin::inverted_residual
