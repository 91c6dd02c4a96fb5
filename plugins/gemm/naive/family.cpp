#include <algorithm>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/naive.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> naive_family(const Problem& p) {
  Family family = {
      .name = "naive",
      .let = {{"blocks", "batch_count * ceil_div(m, BLOCK_Y) * ceil_div(n, BLOCK_X)"}},
      .scratch = {finish_argument(p)},
      .launches = {{.entry = "gemm_naive",
                    .grid = folded_grid("blocks"),
                    .block = {"BLOCK_X", "BLOCK_Y"},
                    .args = plain_arguments()}},
  };
  // Each column of a transposed B is a cache line of its own, so a warp should span few of them.
  add_naive_space(family, std::min<std::int64_t>(p.n, p.transpose_b ? 8 : 32), p.k);
  return family;
}

}  // namespace tilesmith::plugin::gemm
