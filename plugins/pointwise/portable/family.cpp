#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {

std::optional<Family> portable_family(const Problem& p) {
  return Family{.name = "portable",
                .params = {param("THREADS", Sizes{256})},
                .portable = {{"THREADS", 256}},
                .scratch = {sources_argument(p)},
                .launches = {strided_launch("pointwise_portable", "batch * " + p.item_text(),
                                            {"batch", "sources", "y"})}};
}

}  // namespace tilesmith::plugin::pointwise
