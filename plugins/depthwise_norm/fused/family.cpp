#include "plugins/common/blocks/load.hpp"
#include "plugins/depthwise_norm/problem.hpp"

namespace tilesmith::plugin::depthwise_norm {
namespace {

constexpr std::int64_t most_strip = 7, registers = 64;

std::int64_t reach_of(const Problem& p) {
  return p.filter.size / 2 + 1;
}

/// Even sides, of at most so many `patches` each.
Sizes tile_sides(std::int64_t extent, const Sizes& patches) {
  Sizes sides = even_pieces(ceil_div(extent, 2), patches);
  for (std::int64_t& side : sides) side *= 2;
  return sides;
}

/// The names are explained in patches.cuh.
template <class Number>
struct NormLayout {
  NamedSizes<Number> name;
  Number chunks, tiles = 0, strip = 0, weight_bytes = 0, shared_bytes = 0, min_blocks = 0;

  NormLayout(const Problem& p, const Number& tile_h, const Number& tile_w, const Number& cluster,
             const Number& warps)
      : chunks(name("chunks", ceil_div(p.channels / 8, cluster))) {
    const std::int64_t reach = reach_of(p);
    const Number down = name("tiles_down", ceil_div(p.filter.out_height, tile_h));
    tiles = down * name("tiles_across", ceil_div(p.filter.out_width, tile_w));
    const Number rows = tile_h / 2, columns = tile_w / 2;
    const Number bands = name("bands", either(columns > 8, 1, either(columns > 4, 2, 4)));
    strip = name("strip", ceil_div(rows, bands));

    // With four bands, an ldmatrix reads two of them. The second must fall in the banks that the first
    // leaves.
    const Number cells = (columns + reach - 1) * (4 * chunks + 1), offset = either(strip > 1, 2, 4);
    const Number row_bytes =
        name("row_bytes", 16 * either(bands > 2, round_up(cells - offset, 8) + offset, cells));
    const Number pair_bytes = name("pair_bytes", 288 * ceil_div(reach * reach, 8) + 16);
    weight_bytes = name("weight_bytes", chunks * (4 * pair_bytes + 32));
    const Number weights_at = name("weights_at", (rows + reach - 1) * row_bytes);
    const Number moments = 32 * rows * columns;
    const Number inbox_at = name("inbox_at", name("statistics_at", weights_at + weight_bytes) + moments);
    shared_bytes =
        name("shared_bytes", name("barrier_at", inbox_at + either(cluster > 1, cluster, 0) * moments) + 8);
    min_blocks = name("min_blocks", resident_blocks<Number>(p.gpu, warps, registers, shared_bytes));
  }
};

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
           std::int64_t cluster, std::int64_t warps) {
  const NormLayout<std::int64_t> layout(p, tile_h, tile_w, cluster, warps);
  const std::int64_t reach = reach_of(p), pairs = 4 * layout.chunks, strip = layout.strip;
  if (strip > most_strip || warps > pairs || layout.shared_bytes > p.gpu.shared_per_block ||
      layout.min_blocks < 1)
    return;
  const std::int64_t rows = tile_h / 2, columns = tile_w / 2, window_rows = rows + reach - 1;
  // A stage's warps take their items in rounds, each of which has a latency.
  Load load = {.issue = cluster > 1 ? 1000.0 : 0.0};
  double alone = 1000 + (cluster > 1 ? 1200 : 0);
  const auto add_stage = [&](std::int64_t items, const Load& item, double latency) {
    load = load + real(items) * item;
    alone += blended({real(ceil_div(items, warps)) * (item.alone() + latency),
                      real(round_up(items, 4)) * item.together()});
  };
  const std::int64_t products = strip * reach * ceil_div(reach, 2), cells = (strip + reach - 1) * reach;
  add_stage(ceil_div((columns + reach - 1) * layout.chunks, 8),
            {.shared = real(10 * window_rows), .issue = issue_clocks(real(30 + 10 * window_rows))}, 700);
  add_stage(pairs,
            {.tensor = real(products) * mma_clocks,
             .shared = real(2 * (cells + strip) + 10),
             .issue = issue_clocks(real(products + cells + reach * reach + 4 * strip + 10))},
            500);
  add_stage(ceil_div(rows * columns * pairs, 32), {.shared = 6, .issue = 8}, 0);
  add_stage(ceil_div(columns * layout.chunks, 8),
            {.shared = real(10 * rows), .issue = issue_clocks(real(50 + 45 * rows))}, 100);
  const std::int64_t inputs =
      std::min(2 * window_rows, p.filter.height) * std::min(tile_w + 2 * reach - 2, p.filter.width);
  const double input_bytes = real(4 * pairs * inputs);
  const std::int64_t blocks = p.batch * layout.tiles * cluster;
  // A block that finds an SM free loads its weights while the previous kernel runs.
  const double bytes = input_bytes + real(layout.weight_bytes) / (blocks > p.gpu.sms ? 1 : 4);
  ranking.add({{"TILE_H", tile_h}, {"TILE_W", tile_w}, {"CLUSTER", cluster}, {"WARPS", warps}},
              grid_clocks(p.gpu, blocks, cluster, layout.min_blocks, load, bytes, alone + bytes / run_intake),
              {tile_h, tile_w, cluster});
}

}  // namespace

std::optional<Family> fused_family(const Problem& p) {
  if (p.channels % 8 != 0 || !fits_tiles(p.filter, p.channels)) return std::nullopt;
  const Sizes heights = tile_sides(p.filter.out_height, {1, 2, 4, 7, 8});
  const Sizes widths = tile_sides(p.filter.out_width, {1, 2, 4, 8, 16});
  const Sizes clusters = cluster_sizes(p.gpu, p.channels / 8), warps = {4, 8, 12, 16};
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, values...); }, heights, widths, clusters,
                       warps);
  std::vector<Table> start = ranking.best({.most = 8});
  if (start.empty()) return std::nullopt;

  return Family{
      .name = "fused",
      .params = {param("TILE_H", heights), param("TILE_W", widths), param("CLUSTER", clusters),
                 param("WARPS", warps)},
      .let = {{"blocks", "batch * tiles_down * tiles_across * CLUSTER"}},
      .macros = NormLayout<Formula>(p, "TILE_H", "TILE_W", "CLUSTER", "WARPS").name.macros,
      .constraints = {{"device_arch >= 80", "it needs mma.sync and cp.async"},
                      {fmt::format("strip <= {}", most_strip), "a lane keeps a strip's outputs in registers"},
                      {"WARPS <= 4 * chunks", "each warp needs a pair of channels"},
                      {"shared_bytes <= device_shared_memory",
                       "a block's channels of the tile must fit in shared memory"},
                      {"min_blocks >= 1", "a block must fit in an SM"}},
      .valid_when = tiled_validity("blocks"),
      .start = std::move(start),
      .scratch = {{.name = "packed", .type = "u8", .shape = {"CLUSTER * weight_bytes"}, .role = "packed"}},
      .prepare = {strided_launch("pack_weights", "72 * CLUSTER * chunks",
                                 {"depthwise_w", "depthwise_bias", "scale", "bias", "packed"})},
      .launches = {{.entry = "depthwise_norm_fused",
                    .block = {"32 * WARPS"},
                    .shared_memory = "shared_bytes",
                    .args = {"x", "packed", "y"},
                    .cluster = {"CLUSTER"},
                    .overlap = overlap_if(p.overlap)}}};
}

}  // namespace tilesmith::plugin::depthwise_norm
