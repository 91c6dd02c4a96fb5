#include "plugins/common/layer.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> gemv_family(const Problem& p) {
  constexpr std::int64_t most_along_y_or_z = 65535;
  // With more rows, tensor cores are faster for any type that they take.
  const std::int64_t most_rows = p.dtype == DType::f32 ? 16 : 4, row_bytes = p.k * size_of(p.dtype);
  if (p.m > most_rows || !p.has_packets_along_k() || p.batch_count > most_along_y_or_z) return std::nullopt;

  const std::int64_t warp_steps = ceil_div(row_bytes, 512);
  const Sizes heights = up_to_covering({1, 2, 4, 8}, p.m), widths = up_to_covering({1, 2, 4, 8}, p.n);
  const Sizes warps = up_to_covering({1, 2, 4, 8, 16}, warp_steps),
              steps = up_to_covering({1, 2, 4, 8}, warp_steps);
  Family family = {
      .name = "gemv",
      .params = {param("BLOCK_M", heights), param("BLOCK_N", widths), param("WARPS", warps),
                 param("STEPS", steps)},
      .let = {{"warp_steps", warp_steps}},
      .constraints = {{"2 * BLOCK_M >= m", "each tile of rows reads all of B again"},
                      {"BLOCK_M * BLOCK_N <= 32", "a lane of the first warp finishes each output"},
                      {"WARPS * STEPS < 2 * warp_steps", "most of a turn should have terms"},
                      {"STEPS * (BLOCK_M + BLOCK_N) <= 20", "a turn's loads must fit in registers"}},
      .valid_when = {{"alignment >= 16", "rows are read in packets of 16 bytes"},
                     {"ceil_div(m, BLOCK_M) < 2**16", "tiles of rows are numbered along the grid's y"}},
      .scratch = {finish_argument(p)},
      .launches = {{.entry = "gemm_gemv",
                    .grid = {"ceil_div(n, BLOCK_N)", "ceil_div(m, BLOCK_M)", "batch_count"},
                    .block = {"32 * WARPS"},
                    .args = plain_arguments(),
                    .overlap = overlap_if(p.overlap)}},
  };
  const std::int64_t height = heights.back();
  for (const std::int64_t width : up_to_covering(widths, 4)) {
    for (const std::int64_t count : up_to_covering(steps, 2)) {
      if (count * (height + width) > 20) continue;
      family.start.push_back(
          {{"BLOCK_M", height},
           {"BLOCK_N", width},
           {"WARPS", up_to_covering(warps, std::min<std::int64_t>(8, warp_steps / count)).back()},
           {"STEPS", count}});
    }
  }
  return family;
}

}  // namespace tilesmith::plugin::gemm
