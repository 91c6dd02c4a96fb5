#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/naive.hpp"
#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm::quantised {

Family naive_family(const Problem& p) {
  // Rows share the work of unpacking a weight.
  const std::int64_t rows = up_to_covering({1, 4, 16}, p.m).back();
  Family family = {
      .name = "naive",
      .source = "gemm/quantised/naive/kernel.cu",
      .let = {{"blocks", "ceil_div(m, thread_m * BLOCK_Y) * ceil_div(n, BLOCK_X)"}},
      .macros = {{"thread_m", rows}},
      .launches = {{.entry = "quantised_naive",
                    .grid = folded_grid("blocks"),
                    .block = {"BLOCK_X", "BLOCK_Y"},
                    .args = {"m", "a", "b", "scales", "zeros", "g_idx", p.epilogue.argument(), "c"}}},
  };
  add_naive_space(family, std::min<std::int64_t>(p.n, 32), p.k);
  return family;
}

}  // namespace tilesmith::plugin::gemm::quantised
