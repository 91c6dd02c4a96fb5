#include "plugins/common/blocks/planes.hpp"
#include "plugins/depthwise_norm/problem.hpp"

namespace tilesmith::plugin::depthwise_norm {
namespace {

constexpr std::int64_t most_slices = 64;  // A warp's lanes keep the norm's weights for so many.

template <class Number>
struct NormLayout {
  NamedSizes<Number> name;
  Number slices, warps;
  PlaneLayout<Number> planes;
  Number shared_bytes = 0, min_blocks = 0;

  NormLayout(const Problem& p, const Number& tile_h, const Number& tile_w, const Number& cluster,
             const Number& rounds)
      : slices(name("slices", ceil_div(p.slices(), cluster))),
        warps(name("warps", ceil_div(slices, rounds))),
        planes(name, p.filter, tile_h, tile_w, slices) {
    const Number barrier_at =
        name("barrier_at", name("moments_at", slices * planes.region_bytes) + 16 * cluster * planes.pixels);
    shared_bytes = name("shared_bytes", barrier_at + 8);
    min_blocks =
        name("min_blocks", resident_blocks(p.gpu, warps, larger(planes.registers, 96), shared_bytes));
  }
};

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
           std::int64_t cluster, std::int64_t rounds) {
  const NormLayout<std::int64_t> layout(p, tile_h, tile_w, cluster, rounds);
  const auto& planes = layout.planes;
  if (!meets_plane_constraints(p.gpu, planes.strip, layout.slices, rounds, layout.shared_bytes,
                               layout.min_blocks) ||
      layout.slices > most_slices)
    return;
  const Load norm = {.shared = real(planes.pixels) / 2,
                     .issue = real(planes.pixels) * (1.3 + 0.1 * real(cluster))};
  const Load slice =
      plane_load(planes.most_inputs) + filter_load(p.filter, planes.strip, Activation::none) + norm;
  const double bytes =
      real(layout.slices * (32 * (planes.most_inputs + planes.pixels) + tap_bytes(p.filter)));
  const double alone =
      2000 + (cluster > 1 ? 500 : 0) + bytes / run_intake +
      blended({real(rounds) * slice.alone(), real(round_up(layout.slices, 4)) * slice.together()});
  ranking.add({{"TILE_H", tile_h}, {"TILE_W", tile_w}, {"CLUSTER", cluster}, {"ROUNDS", rounds}},
              grid_clocks(p.gpu, p.batch * planes.tiles * cluster, cluster, layout.min_blocks,
                          real(layout.slices) * slice, bytes, alone),
              {tile_h, tile_w, cluster});
}

}  // namespace

std::optional<Family> fused_family(const Problem& p) {
  if (p.channels % 8 != 0 || !fits_planes(p.filter, p.channels)) return std::nullopt;
  const NormLayout<Formula> layout(p, "TILE_H", "TILE_W", "CLUSTER", "ROUNDS");
  auto family =
      tile_family(p, layout.name.macros, offer,
                  {.entry = "depthwise_norm_fused", .args = {"x", "packed_taps", "scale", "bias", "y"}});
  if (!family) return std::nullopt;
  family->constraints.push_back(
      {fmt::format("slices <= {}", most_slices), "a lane keeps its channels' weights in registers"});
  add_packed_taps(*family, p.channels, "CLUSTER * slices");
  return family;
}

}  // namespace tilesmith::plugin::depthwise_norm
