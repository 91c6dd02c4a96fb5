#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {

std::optional<Family> portable_family(const Problem& p) {
  Launch launch = strided_launch("pointwise_portable", "batch * " + p.item_text(), {"batch", "sources", "y"});
  if (p.averages) {
    launch.entry = "pointwise_average";
    launch.grid = folded_grid(fmt::format("ceil_div(batch * {}, 32)", p.item() / p.length));
    launch.block = {"THREADS"};
  }
  return Family{.name = "portable",
                .params = {param("THREADS", Sizes{256})},
                .portable = {{"THREADS", 256}},
                .scratch = {sources_argument(p)},
                .launches = {launch}};
}

}  // namespace tilesmith::plugin::pointwise
