#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/sizes.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm {
namespace {

constexpr std::int64_t slice_terms = 64;
constexpr std::int64_t hopper_shared_bytes = 227L * 1024;

bool stores_by_tma(const Problem& p) {
  return size_of(p.out_dtype) == 2 && p.n % 8 == 0;
}

Sizes tile_heights(const Problem& p) {
  return up_to_covering({64, 128, 192, 256}, p.m);
}

Sizes tile_widths(const Problem& p) {
  const Sizes along_k = {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256};
  return up_to_covering(p.transpose_b ? along_k : Sizes{64, 128, 192, 256}, p.n);
}

Sizes stage_counts() {
  return {2, 3, 4, 5, 6, 8, 12};
}

/// The box of an operand's slice that one of `sharers` blocks loads.
Argument operand_map(const std::string& buffer, bool k_major, const std::string& rows,
                     const std::string& sharers) {
  const std::string lines = (k_major ? rows : "64") + " // " + sharers;
  return {.name = buffer + "_map", .tensor_map = TensorMap{buffer, {1, lines, 64}, 128}};
}

struct Tile {
  std::int64_t height, width, consumers;
  bool ping_pong;
};

/// In clocks: the busiest SM's tiles, each bound by the tensor cores or by what L2 can deliver.
double estimated_cost(const Problem& p, const Tile& tile) {
  const std::int64_t tiles = p.batch_count * ceil_div(p.m, tile.height) * ceil_div(p.n, tile.width);
  const auto rounds = static_cast<double>(ceil_div(tiles, typical_sms));
  const auto area = static_cast<double>(tile.height * tile.width);
  const double slice =
      std::max(area / 32, 3.0 * static_cast<double>(std::min(tile.height, p.m) + tile.width));
  return rounds * slice * static_cast<double>(ceil_div(p.k, slice_terms)) +
         area / 16 * (tile.ping_pong ? 1 : rounds);
}

std::vector<Table> start_candidates(const Problem& p) {
  constexpr std::size_t most_tiles = 6;
  std::vector<Tile> tiles;
  for (const std::int64_t height : tile_heights(p)) {
    for (const std::int64_t width : tile_widths(p)) {
      const std::int64_t consumers = height == 256 ? 2 : height / 64;
      if (height / consumers * width <= (consumers == 3 ? 64 * 192 : 64 * 256))
        tiles.push_back({height, width, consumers, false});
      if (height <= 128 && height * width <= 64L * 256) tiles.push_back({height, width, 2, true});
    }
  }
  std::ranges::stable_sort(tiles, {}, [&p](const Tile& tile) { return estimated_cost(p, tile); });
  tiles.resize(std::min(tiles.size(), most_tiles));

  std::vector<Table> starts;
  for (const auto& [height, width, consumers, ping_pong] : tiles) {
    const std::int64_t room = (hopper_shared_bytes - 1280 - consumers * 16384) / (128 * (height + width));
    Sizes stages = stage_counts();
    std::erase_if(stages, [room](std::int64_t count) { return count > room; });
    for (std::int64_t cluster = 1; cluster <= (p.m > height ? 2 : 1); ++cluster) {
      starts.push_back({{"BLOCK_M", height},
                        {"BLOCK_N", width},
                        {"CONSUMERS", consumers},
                        {"PING_PONG", ping_pong},
                        {"STAGES", stages.back()},
                        {"CLUSTER_M", cluster},
                        {"CLUSTER_N", 1},
                        {"BAND", 8}});
    }
  }
  return starts;
}

}  // namespace

std::optional<Family> wgmma_family(const Problem& p) {
  // TMA needs rows of a multiple of 16 bytes.
  const bool addressable = (p.transpose_a ? p.m : p.k) % 8 == 0 && (p.transpose_b ? p.k : p.n) % 8 == 0;
  if (size_of(p.dtype) != 2 || !addressable) return std::nullopt;

  Family family = {
      .name = "wgmma",
      .source = "gemm/wgmma/kernel.cu",
      .params = {param("BLOCK_M", tile_heights(p)),
                 param("BLOCK_N", tile_widths(p)),
                 param("CONSUMERS", Sizes{1, 2, 3}),
                 {"PING_PONG", {false, true}},
                 param("STAGES", stage_counts()),
                 param("CLUSTER_M", Sizes{1, 2}),
                 param("CLUSTER_N", Sizes{1, 2}),
                 param("BAND", Sizes{1, 4, 8, 16})},
      .let = {{"tile_sharers", "1 if PING_PONG else CONSUMERS"},
              {"cluster_size", "CLUSTER_M * CLUSTER_N"},
              {"cluster_tiles",
               "batch_count * ceil_div(m, BLOCK_M * CLUSTER_M) * ceil_div(n, BLOCK_N * CLUSTER_N)"},
              {"shared_bytes",
               "1024 + STAGES * (128 * (BLOCK_M + BLOCK_N) + 16) + tma_store * CONSUMERS * 256 * store_n"}},
      .macros = {{"threads", "128 * (CONSUMERS + 1)"},
                 {"tma_store", stores_by_tma(p)},
                 {"store_n", "64 if BLOCK_N % 64 == 0 else 32 if BLOCK_N % 32 == 0 else 16"}},
      .constraints = {{"device_arch == 90", "only Hopper has wgmma"},
                      {"CONSUMERS == 2 or not PING_PONG", "two consumers take turns"},
                      {"BLOCK_M in [64 * tile_sharers, 128 * tile_sharers]",
                       "a consumer takes one or two slabs of 64 rows"},
                      {"BLOCK_M // tile_sharers * BLOCK_N // 128 <= (96 if CONSUMERS == 3 else 192)",
                       "a thread's sums must fit in its registers"},
                      {"cluster_size <= 2", "larger clusters leave SMs idle"},
                      {"shared_bytes <= device_shared_memory",
                       "the stages and the store buffers must fit in shared memory"}},
      .valid_when = {{"alignment >= 16", "TMA needs it"},
                     {"m < 2**30 and cluster_tiles < 2**30", "rows and tiles are numbered in 32 bits"},
                     {"cluster_tiles * ceil_div(k, 64) < 2**36", "so are a block's slices"}},
      .start = start_candidates(p),
      .scratch = {operand_map("a", !p.transpose_a, "BLOCK_M", "CLUSTER_N"),
                  operand_map("b", p.transpose_b, "BLOCK_N", "CLUSTER_M")},
      .launches = {{.entry = "gemm_wgmma",
                    .grid = {"cluster_size * min(cluster_tiles, device_sms // cluster_size)"},
                    .block = {"threads"},
                    .shared_memory = "shared_bytes",
                    .args = {"m", "a_map", "b_map", "bias", stores_by_tma(p) ? "c_map" : "c"},
                    .cluster = {"cluster_size"}}},
  };
  if (stores_by_tma(p))
    family.scratch.push_back(
        {.name = "c_map", .tensor_map = TensorMap{"c", {1, 16, "store_n"}, "2 * store_n"}});
  if (p.transpose_a) family.valid_when.push_back({"m % 8 == 0", "TMA needs rows of a multiple of 16 bytes"});
  return family;
}

}  // namespace tilesmith::plugin::gemm
