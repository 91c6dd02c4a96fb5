#include "plugins/common/layer.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {
namespace {

constexpr std::int64_t most_rows = 64;

/// The pairs of f32 take some too.
std::int64_t spare_registers(const Problem& p) {
  return p.dtype == DType::f32 ? 48 : 16;
}

/// Its sums, a turn's loads and its row pointers.
constexpr std::int64_t registers(std::int64_t rows, std::int64_t columns, std::int64_t steps) {
  return rows * columns / 32 + (2 * steps + 1) * (rows + columns) / 4;
}

std::vector<Table> start_candidates(const Problem& p, std::int64_t rows, const Sizes& widths,
                                    const Sizes& steps) {
  std::vector<Table> starts;
  for (const std::int64_t warps : {16, 8, 4, 2}) {
    for (const std::int64_t width : widths) {
      const std::int64_t blocks = p.batch_count * ceil_div(p.n, width);
      const bool suits = (width == widths.front() || blocks >= p.gpu.sms * 3 / 4) &&
                         (starts.empty() || (warps > 2 && blocks * warps >= 4 * p.gpu.sms));
      Sizes fitting = steps;
      std::erase_if(fitting, [&](std::int64_t count) {
        return registers(rows, width, count) + spare_registers(p) >
                   std::min<std::int64_t>(255, 2048 / warps) ||
               (warps > 2 && (warps - 1) * count * 64 >= p.k * size_of(p.dtype));
      });
      if (!suits || fitting.empty() || warps * rows * (width + 4) > 16 << 10) continue;
      starts.push_back({{"BLOCK_M", rows},
                        {"BLOCK_N", width},
                        {"WARPS", warps},
                        {"STEPS", fitting.back()},
                        {"EVICT_B", true}});
    }
  }
  return starts;
}

}  // namespace

std::optional<Family> skinny_family(const Problem& p) {
  const std::int64_t row_bytes = p.k * size_of(p.dtype);
  if (p.m > most_rows || !p.on_tensor_cores || !p.has_packets_along_k()) return std::nullopt;

  const Sizes heights = up_to_covering({8, 16, 32, 64}, p.m), widths = up_to_covering({16, 32, 64}, p.n);
  const Sizes steps = up_to_covering({1, 2, 4, 8}, ceil_div(row_bytes, 64));
  return Family{
      .name = "skinny",
      .params = {param("BLOCK_M", heights),
                 param("BLOCK_N", widths),
                 {"WARPS", {2, 4, 8, 16, 32}},
                 param("STEPS", steps),
                 {"EVICT_B", {false, true}}},
      .let = {{"blocks", "batch_count * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"},
              {"row_bytes", row_bytes},
              {"registers", "BLOCK_M * BLOCK_N // 32 + (2 * STEPS + 1) * (BLOCK_M + BLOCK_N) // 4 + spare"},
              {"spare", spare_registers(p)},
              {"shared_bytes", "4 * WARPS * BLOCK_M * (BLOCK_N + 4)"}},
      .constraints = {{"device_arch >= 80", "it needs mma.sync of these shapes"},
                      {"2 * BLOCK_M >= m", "each tile of rows reads all of B again"},
                      {"WARPS == 2 or (WARPS - 1) * STEPS * 64 < row_bytes", "every warp should get a turn"},
                      {"registers <= min(255, 2048 // WARPS)",
                       "the sums and a turn's loads must fit in registers"},
                      {"shared_bytes <= device_shared_memory", "the warps' sums must fit in shared memory"}},
      .valid_when = tiled_validity("blocks"),
      .start = start_candidates(p, heights.back(), widths, steps),
      .scratch = {finish_argument(p)},
      .launches = {{.entry = "gemm_skinny",
                    .block = {"32 * WARPS"},
                    .shared_memory = "shared_bytes",
                    .args = plain_arguments(),
                    .overlap = overlap_if(p.overlap)}},
  };
}

}  // namespace tilesmith::plugin::gemm
