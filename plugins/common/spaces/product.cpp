#include "plugins/common/spaces/product.hpp"

#include <fmt/format.h>

namespace tilesmith::plugin {
namespace {

constexpr std::int64_t max_simt_copies = 24, max_wmma_copies = 48;

struct BlockTile {
  std::int64_t m, n;
};

/// The work of the busiest SM, where reading a row of an operand costs as much as `row_cost` sums.
double tile_cost(const ProductShape& shape, BlockTile tile, std::int64_t row_cost) {
  const std::int64_t down = ceil_div(shape.rows, tile.m) * shape.count,
                     across = ceil_div(shape.columns, tile.n);
  const std::int64_t turns =
      shape.resident_row_bytes > 0 ? shape.gpu.waves(down) * across : shape.gpu.waves(down * across);
  return real(turns) * real(tile.m * tile.n + row_cost * (tile.m + tile.n));
}

/// At least the `sums_bytes` of the space.
std::int64_t sums_bytes(BlockTile tile) {
  return 4 * (tile.m + 4) * (tile.n + 8);
}

Sizes tile_heights(const ProductShape& shape, Sizes heights) {
  std::erase_if(heights, [&](std::int64_t height) { return height < shape.row_group; });
  return heights;
}

std::int64_t best_vector(const ProductShape& shape) {
  return shape.a.dynamic_pitch ? std::gcd(shape.widest_vector, shape.rows) : shape.widest_vector;
}

/// The `copies` of the space, for a start candidate.
std::int64_t copies_per_thread(const ProductShape& shape, BlockTile tile, std::int64_t k,
                               std::int64_t threads) {
  const std::int64_t vector = best_vector(shape);
  return ceil_div(tile.m * k / std::min(vector, shape.a.vector), threads) +
         ceil_div(tile.n * k / std::min(vector, shape.b.vector), threads);
}

/// Adds what both spaces share, and the start candidates that `starts_for` gives for the best three tiles.
template <class StartsFor>
std::optional<Family> add_tile_space(Family& family, const ProductShape& shape, const Sizes& heights,
                                     const Sizes& widths, std::int64_t row_cost, StartsFor starts_for) {
  if (heights.empty()) return std::nullopt;
  const Sizes useful_heights = up_to_covering(heights, shape.rows);
  std::int64_t least_area = 64L * 64;
  Ranking<BlockTile> ranking;
  for (const auto m : useful_heights) {
    for (const auto n : widths) {
      if (!starts_for({m, n}).empty()) ranking.add({m, n}, tile_cost(shape, {m, n}, row_cost));
    }
  }
  for (const BlockTile tile : ranking.best({.most = 3})) {
    for (const Table& rest : starts_for(tile)) {
      Table start = {{"BLOCK_M", tile.m}, {"BLOCK_N", tile.n}, {"VECTOR", best_vector(shape)}};
      append(start, rest);
      if (std::ranges::find(family.start, start) == family.start.end()) family.start.push_back(start);
    }
    least_area = std::min(least_area, tile.m * tile.n);
  }

  const std::int64_t widest = shape.widest_vector;
  Sizes vectors = {widest, ceil_div(widest, 2)};
  if (shape.a.dynamic_pitch) vectors = {widest, ceil_div(widest, 2), ceil_div(widest, 4), 1};
  family.params.insert(family.params.begin(), {param("BLOCK_M", heights), param("BLOCK_N", widths)});
  family.params.push_back(param("VECTOR", sorted_unique(vectors)));

  append(family.let, {{"copies",
                       "ceil_div(BLOCK_M * BLOCK_K // vector_a, threads) + ceil_div(BLOCK_N * BLOCK_K // "
                       "vector_b, threads)"},
                      {"sums_bytes", shape.row_major_sums ? "4 * BLOCK_M * (BLOCK_N + 8)"
                                                          : "4 * BLOCK_N * (BLOCK_M + 4)"}});
  append(family.macros,
         {{"vector_a", fmt::format("min(VECTOR, {})", shape.a.vector)},
          {"vector_b", fmt::format("min(VECTOR, {})", shape.b.vector)},
          {"product_bytes", "max(stages_bytes, sums_bytes)"},
          // Unless told how many blocks should share an SM, the compiler spends registers freely.
          {"min_blocks",
           "max(1, min(4, 65536 // (threads * register_estimate), device_shared_memory // product_bytes))"}});
  append(
      family.constraints,
      {{"product_bytes <= device_shared_memory", "the stages, and then the sums, must fit in shared memory"},
       {fmt::format("BLOCK_M <= {}", useful_heights.back()), "a shorter tile already covers every row"},
       {fmt::format("BLOCK_M * BLOCK_N >= {}", least_area / 2),
        "smaller tiles reuse too little of what they read"}});
  if (shape.a.dynamic_pitch) {
    family.constraints.push_back(
        {fmt::format("VECTOR >= {}", best_vector(shape) / 2), "much wider packets fit"});
  }
  return family.start.empty() ? std::nullopt : std::optional(family);
}

std::vector<Table> simt_starts(const ProductShape& shape, BlockTile tile, const Sizes& depths) {
  if (sums_bytes(tile) > shape.gpu.shared_per_block) return {};
  std::vector<Table> starts;
  for (const BlockTile share : {BlockTile{16, 8}, {8, 8}, {8, 4}, {4, 4}, {4, 2}, {2, 2}}) {
    const std::int64_t threads = tile.m / share.m * (tile.n / share.n);
    if (share.m > tile.m || share.n > tile.n || threads < (share.m == 2 ? 32 : 128) || threads > 256)
      continue;
    for (auto k = depths.rbegin(); k != depths.rend() && starts.size() < 2; ++k) {
      const std::int64_t copies = copies_per_thread(shape, tile, *k, threads);
      const bool crowded = share.m * share.n >= 64 && (*k > 16 || copies > 4);
      if (copies > max_simt_copies || (crowded && *k != depths.front())) continue;
      starts.push_back({{"BLOCK_K", *k}, {"THREAD_M", share.m}, {"THREAD_N", share.n}});
      break;
    }
  }
  return starts;
}

/// The split of a tile among at most `warps` warps that uses the most of them, then reads the fewest
/// fragments.
std::optional<BlockTile> split_among_warps(BlockTile tile, BlockTile fragment, std::int64_t warps,
                                           std::int64_t most_sums) {
  std::optional<BlockTile> best;
  const auto merit = [&](BlockTile split) {
    return std::pair(split.m * split.n, -tile.m / split.m - tile.n / split.n);
  };
  for (const std::int64_t m : {1, 2, 4, 8}) {
    for (const std::int64_t n : {1, 2, 4, 8}) {
      if (m * n > warps || tile.m % (m * fragment.m) != 0 || tile.n % (n * fragment.n) != 0) continue;
      const std::int64_t sums = tile.m / m * (tile.n / n);
      if (sums > most_sums || tile.m / m + tile.n / n > 160 || (m * n < 4 && sums > 1024)) continue;
      if (!best || merit({m, n}) > merit(*best)) best = {m, n};
    }
  }
  return best;
}

std::vector<Table> warp_tile_starts(const ProductShape& shape, BlockTile tile, const Sizes& depths) {
  const BlockTile fragment = tile.n % 16 != 0 ? BlockTile{32, 8} : BlockTile{16, 16};
  // Fused kernels are offered only if a start fits, so theirs have a tighter limit.
  const std::int64_t room = shape.gpu.shared_up_to(shape.resident_row_bytes > 0 ? 160 << 10 : 192 << 10);

  // Packets too small for cp.async are waited for at once, so only other blocks can hide their loads.
  const bool is_pipelined = best_vector(shape) * size_of(shape.dtype) >= 4;
  if (!is_pipelined && std::max(tile.m, tile.n) > std::max<std::int64_t>(64, 2 * shape.row_group)) return {};
  // One warp alone cannot request a long sum's slices fast enough.
  if (tile.m * tile.n < 512 && shape.depth >= 2048 && shape.columns > 16) return {};

  const std::int64_t blocks = shape.count * ceil_div(shape.rows, tile.m) * ceil_div(shape.columns, tile.n);
  std::vector<Table> starts;
  for (const std::int64_t warps : {8, 4}) {
    // The pairs of f32 need the registers of half the sums.
    const auto split = split_among_warps(tile, fragment, warps, shape.dtype == DType::f32 ? 2048 : 4096);
    if (!split) continue;
    for (auto k = depths.rbegin(); k != depths.rend(); ++k) {
      const std::int64_t slices = ceil_div(shape.depth, *k);
      const std::int64_t padding = shape.dtype == DType::e4m3 ? 16 : 8;
      const std::int64_t stage_bytes = (tile.m + tile.n) * (*k + padding) * size_of(shape.dtype);
      // Deep slices are worth more than many stages.
      const std::int64_t wanted = !is_pipelined ? 2 : stage_bytes > 32 << 10 || warps == 4 ? 3 : 4;
      const std::int64_t stages =
          std::min(std::clamp<std::int64_t>(room / stage_bytes, 2, wanted), slices + 1);
      const std::int64_t bytes = std::max(stages * stage_bytes, sums_bytes(tile));
      const std::int64_t copies = copies_per_thread(shape, tile, *k, 32 * split->m * split->n);
      const bool wasteful = copies > 20 || slices * *k > shape.depth + shape.depth / 8 ||
                            (tile.n <= 32 && tile.m >= 128 && *k > 32);
      if (copies > max_wmma_copies || bytes + tile.m * shape.resident_row_bytes > room) continue;
      // Two stages are too few for a block that has its SM to itself.
      const bool starves = is_pipelined && stages == 2 && slices > 1 && blocks <= shape.gpu.sms;
      if ((wasteful || starves) && *k != depths.front()) continue;
      starts.push_back({{"BLOCK_K", *k}, {"WARPS_M", split->m}, {"WARPS_N", split->n}, {"STAGES", stages}});
      // Two stages hide little, and smaller blocks then fill each other's gaps.
      if (stages == 2 && slices > 1) std::swap(starts.front(), starts.back());
      break;
    }
  }
  return starts;
}

/// What the spaces of WMMA and mma.sync share: the ring of feed.cuh, and the warps' shares of a tile.
void add_warp_tiles(Family& family, const ProductShape& shape, const Sizes& depths, const Sizes& stages) {
  const std::int64_t element_bytes = size_of(shape.dtype);
  append(family.params, {param("BLOCK_K", depths),
                         {"WARPS_M", {1, 2, 4, 8}},
                         {"WARPS_N", {1, 2, 4, 8}},
                         param("STAGES", stages)});
  const auto stage_size = [&](const OperandLayout& layout, const char* rows) {
    return layout.k_major ? fmt::format("{} * (BLOCK_K + {})", rows, 16 / element_bytes)
                          : fmt::format("BLOCK_K * ({} + 8)", rows);
  };
  append(family.let,
         {{"warp_m", "BLOCK_M // WARPS_M"},
          {"warp_n", "BLOCK_N // WARPS_N"},
          {"slices", fmt::format("ceil_div({}, BLOCK_K)", shape.depth_formula)},
          {"stages_bytes", fmt::format("min(STAGES, slices) * {} * ({} + {})", element_bytes,
                                       stage_size(shape.a, "BLOCK_M"), stage_size(shape.b, "BLOCK_N"))}});
  family.macros.emplace_back("threads", "32 * WARPS_M * WARPS_N");
  append(family.constraints, {{"device_arch >= 80", "it needs cp.async"},
                              {"threads <= 256", "more than eight warps leave each too few registers"},
                              {"warp_m * warp_n <= 4096 and warp_m + warp_n <= 160",
                               "a warp's sums and fragments must fit in its registers"},
                              {"threads >= 128 or warp_m * warp_n <= 1024",
                               "a large tile should use all four tensor cores of an SM"},
                              {"STAGES <= slices + 1", "further stages would stay empty"},
                              {fmt::format("copies <= {}", max_wmma_copies),
                               "each packet that a thread copies holds on to registers"}});
}

}  // namespace

std::optional<Family> add_simt_space(Family family, const ProductShape& given) {
  constexpr std::int64_t shortest_side = 8;  // Of a slice, which packets must tile.
  ProductShape shape = given;
  for (std::int64_t* vector : {&shape.a.vector, &shape.b.vector, &shape.widest_vector})
    *vector = std::min(*vector, shortest_side);
  const Sizes depths = up_to_covering({8, 16, 32}, shape.depth);
  append(family.params, {param("BLOCK_K", depths), {"THREAD_M", {2, 4, 8, 16}}, {"THREAD_N", {2, 4, 8, 16}}});
  append(family.let,
         {{"stages_bytes", "2 * 4 * BLOCK_K * (BLOCK_M + BLOCK_N + 8)"},
          {"register_estimate",
           fmt::format(
               "THREAD_M * THREAD_N + THREAD_M + THREAD_N + 24 + copies * (2 + ceil_div(VECTOR * {}, 4))",
               size_of(shape.dtype))}});
  family.macros.emplace_back("threads", "max(1, (BLOCK_M // THREAD_M) * (BLOCK_N // THREAD_N))");
  append(family.constraints,
         {{"THREAD_M <= BLOCK_M and THREAD_N <= BLOCK_N", "a thread's tile lies within the block's"},
          {"32 <= threads <= 512", "a block is whole warps, and leaves each thread 128 registers"},
          {"THREAD_M * THREAD_N <= (128 if threads <= 256 else 64)",
           "a thread's sums must fit in its registers"},
          {fmt::format("copies <= {}", max_simt_copies), "the next slice waits in registers"}});
  return add_tile_space(family, shape, tile_heights(shape, {16, 32, 64, 128, 256}),
                        up_to_covering({8, 16, 32, 64, 128, 256}, shape.columns), 24,
                        [&](BlockTile tile) { return simt_starts(shape, tile, depths); });
}

std::optional<Family> add_wmma_space(Family family, const ProductShape& shape) {
  if (shape.dtype == DType::f32 || shape.dtype == DType::e4m3) return std::nullopt;  // WMMA has neither.
  const bool tf32 = shape.dtype == DType::tf32;

  // An operand whose packets run along its rows has no 8-row fragment: half of them would be misaligned.
  std::vector<std::string> fragments = {tf32 ? "16x16x8" : "16x16x16"};
  const bool has_narrow = !tf32 && shape.b.k_major;
  if (has_narrow) fragments.emplace_back("32x8x16");
  if (!tf32 && shape.a.k_major) fragments.emplace_back("8x32x16");

  Sizes heights = {16, 32, 64, 128, 256};
  // With one block for each band of rows, only the height can even out the SMs' shares.
  if (shape.resident_row_bytes > 0) heights = {16, 32, 48, 64, 80, 96, 128, 256};
  Sizes widths = up_to_covering({16, 32, 64, 128, 256}, shape.columns);
  if (shape.columns < 64) widths.push_back(round_up(shape.columns, has_narrow ? 8 : 16));
  const Sizes depths = up_to_covering(tf32 ? Sizes{8, 16, 32} : Sizes{16, 32, 64}, shape.depth);

  add_warp_tiles(family, shape, depths, {2, 3, 4});
  family.params.push_back(param("WMMA_SHAPE", fragments));
  family.let.emplace_back("register_estimate",
                          "warp_m * warp_n // 32 + (warp_m + warp_n) // 4 + 24 + 2 * copies");
  append(family.macros,
         {{"wmma_m", "32 if WMMA_SHAPE == '32x8x16' else 8 if WMMA_SHAPE == '8x32x16' else 16"},
          {"wmma_n", "256 // wmma_m"},
          {"wmma_k", tf32 ? 8 : 16}});
  family.constraints.push_back({"BLOCK_M % (WARPS_M * wmma_m) == 0 and BLOCK_N % (WARPS_N * wmma_n) == 0",
                                "each warp takes whole fragments"});
  return add_tile_space(
      family, shape, tile_heights(shape, heights), sorted_unique(widths), 64, [&](BlockTile tile) {
        std::vector<Table> starts = warp_tile_starts(shape, tile, depths);
        for (Table& start : starts)
          start.emplace_back("WMMA_SHAPE", tf32 ? "16x16x8" : tile.n % 16 != 0 ? "32x8x16" : "16x16x16");
        return starts;
      });
}

std::optional<Family> add_mma_space(Family family, const ProductShape& shape) {
  const std::int64_t element_bytes = size_of(shape.dtype);
  // ldmatrix cannot transpose bytes.
  if (element_bytes == 1 && !(shape.a.k_major && shape.b.k_major)) return std::nullopt;
  const Sizes depths = up_to_covering({64 / element_bytes, 128 / element_bytes}, shape.depth);
  add_warp_tiles(family, shape, depths, {2, 3, 4, 5});
  family.let.emplace_back(
      "register_estimate",
      fmt::format("warp_m * warp_n // 32 + (warp_m + warp_n) // 2 + 24 + 2 * copies + {}",
                  shape.dtype == DType::f32 ? "warp_n // 2 + 16" : "0"));  // For the pairs.
  append(family.constraints, {{"warp_m % 16 == 0 and warp_n % 16 == 0 and warp_m * warp_n > 0",
                               "each warp takes whole fragments"}});
  return add_tile_space(family, shape, tile_heights(shape, {16, 32, 64, 128, 256}),
                        up_to_covering({16, 32, 64, 128, 256}, shape.columns), 64,
                        [&](BlockTile tile) { return warp_tile_starts(shape, tile, depths); });
}

}  // namespace tilesmith::plugin
