#include "plugins/common/spaces/formula.hpp"
#include "plugins/mlp/fused.hpp"

namespace tilesmith::plugin::mlp {
namespace {

/// Beyond these, reading every weight for a few rows is too wasteful, and one cluster reads too slowly.
constexpr std::int64_t most_rows = 1 << 14, most_packed_bytes = 4 << 20;

/// The sizes of layout.cuh.
struct PackedLayer {
  std::int64_t steps, tiles;

  PackedLayer(const Problem& p, std::size_t i)
      : steps(i == 0 ? 2 * ceil_div(p.widths[0], 32) : ceil_div(p.widths[i], 16)),
        tiles(ceil_div(p.widths[i + 1], 16)) {}

  std::int64_t tile_bytes() const { return 64 + 512 * steps; }
};

/// What kernel.cu needs in shared memory for the weights and their barriers.
std::int64_t resident_bytes(const Problem& p, std::int64_t cluster) {
  std::int64_t bytes = 0;
  for (std::size_t i = 1; i < p.layers(); ++i) {
    const PackedLayer layer(p, i);
    bytes += ceil_div(layer.tiles, cluster) * layer.tile_bytes() + 16;
  }
  return bytes;
}

/// With each row's partial sums and inputs.
template <class Number>
Number shared_bytes(const Problem& p, const Number& rows, const Number& warps, const Number& resident) {
  const std::int64_t buffers = p.layers() == 2 ? 1 : 2;
  return rows * (64 * warps + buffers * size_of(p.dtype) * round_up(p.widest_hidden(), 16)) + resident;
}

/// Roughly, in clocks.
std::int64_t cost(const Problem& p, std::int64_t packed_bytes, std::int64_t cluster, std::int64_t rows) {
  const std::int64_t waves = p.gpu.waves(ceil_div(p.batch, rows) * cluster, cluster);
  const std::int64_t layer_clocks = (cluster > 1 ? 300 : 100) + 15 * rows;
  return waves * ((packed_bytes / cluster + 2 * rows * p.widths[0]) / run_intake +
                  std::ssize(p.widths) * layer_clocks);
}

std::vector<Table> start_candidates(const Problem& p, std::int64_t packed_bytes, const Sizes& clusters,
                                    const Sizes& heights) {
  constexpr std::int64_t warps = 8;
  Ranking<Table> ranking;
  for (const std::int64_t cluster : clusters) {
    for (const std::int64_t rows : heights) {
      if (shared_bytes(p, rows, warps, resident_bytes(p, cluster)) > p.gpu.shared_per_block) continue;
      ranking.add({{"CLUSTER", cluster}, {"WARPS", warps}, {"ROWS", rows}, {"LEAST_STEPS", 8}},
                  real(cost(p, packed_bytes, cluster, rows)));
    }
  }
  return ranking.best({.most = p.batch <= 1024 ? 4U : 2U});  // Many rows are for `throughput`.
}

}  // namespace

std::optional<Family> latency_family(const Problem& p) {
  if (!can_fuse(p) || p.batch > most_rows) return std::nullopt;
  std::int64_t packed_bytes = 0;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const PackedLayer layer(p, i);
    packed_bytes += layer.tiles * layer.tile_bytes();
  }
  if (packed_bytes > most_packed_bytes) return std::nullopt;

  const Sizes clusters = up_to_covering({1, 2, 4, 8}, ceil_div(p.widest_output(), 16));
  const Sizes heights = up_to_covering({8, 16, 32}, p.batch);
  Formula resident = 0;
  for (const std::int64_t cluster : clusters)
    resident = either(Formula("CLUSTER == {}", Formula(cluster)), resident_bytes(p, cluster), resident);
  Family family = {
      .name = "latency",
      .params = {param("CLUSTER", clusters),
                 {"WARPS", {4, 8, 16}},
                 param("ROWS", heights),
                 {"LEAST_STEPS", {8, 16}}},
      .let = {{"blocks", "CLUSTER * ceil_div(batch, ROWS)"}},
      .macros = {{"most_steps", ceil_div(p.widest_hidden(), 16)},
                 {"shared_bytes", shared_bytes<Formula>(p, "ROWS", "WARPS", resident).text}},
      .constraints = {{"device_arch == 90", "it needs Hopper's clusters and bulk copies"},
                      {"shared_bytes <= device_shared_memory",
                       "a block's part of every layer but the first must fit in shared memory"}},
      .valid_when = fused_validity(),
      .start = start_candidates(p, packed_bytes, clusters, heights),
      .launches = {{.entry = "mlp_latency",
                    .block = {"32 * WARPS"},
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x", "packed", "y"},
                    .cluster = {"CLUSTER"}}},
  };
  if (family.start.empty()) return std::nullopt;
  complete_launch(family, p);
  add_packed_network(family, p, packed_bytes);
  return family;
}

}  // namespace tilesmith::plugin::mlp
