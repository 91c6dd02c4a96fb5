#include "plugins/inverted_residual/stages.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

template <class Number>
struct FusedLayout {
  NamedSizes<Number> name;
  ProjectionLayout<Number> projection;
  HiddenLayout<Number> hidden;
  Number shared_bytes, min_blocks;

  FusedLayout(const Problem& p, const Number& tile_h, const Number& tile_w, const Number& cluster,
              const Number& rounds)
      : projection(name, p, tile_h * tile_w, cluster, 1),
        hidden(name, p, tile_h, tile_w, name("slices", projection.steps), rounds, projection.end),
        shared_bytes(name("shared_bytes", larger(hidden.end, projection.inbox_end))),
        min_blocks(name(
            "min_blocks",
            resident_blocks(p.gpu, hidden.warps, larger(hidden.registers, projection.registers(hidden.warps)),
                            shared_bytes))) {}
};

void offer_fused(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
                 std::int64_t cluster, std::int64_t rounds) {
  const FusedLayout<std::int64_t> layout(p, tile_h, tile_w, cluster, rounds);
  const auto& hidden = layout.hidden;
  if (!meets_plane_constraints(p.gpu, hidden.planes.strip, hidden.slices, rounds, layout.shared_bytes,
                               layout.min_blocks) ||
      layout.projection.share(hidden.warps) > most_share)
    return;
  const Cost front = hidden_cost(p, hidden), back = projection_cost(layout.projection, hidden.warps);
  ranking.add({{"TILE_H", tile_h}, {"TILE_W", tile_w}, {"CLUSTER", cluster}, {"ROUNDS", rounds}},
              grid_clocks(p.gpu, p.batch * hidden.planes.tiles * cluster, cluster, layout.min_blocks,
                          front.load + back.load, front.bytes + back.bytes, front.alone + back.alone),
              {tile_h, tile_w, cluster});
}

}  // namespace

std::optional<Family> fused_family(const Problem& p) {
  if (p.gated() || !fits_stages(p)) return std::nullopt;
  const FusedLayout<Formula> layout(p, "TILE_H", "TILE_W", "CLUSTER", "ROUNDS");
  auto family = tile_family(
      p, layout.name.macros, offer_fused,
      {.entry = "inverted_residual_fused",
       .args = {"x", "packed_expansion", "packed_taps", "packed_projection", "project_bias", "y"}});
  if (!family) return std::nullopt;
  family->constraints.push_back({fmt::format("{} <= {}", layout.projection.share("warps").text, most_share),
                                 "the tile's sums must fit in the registers"});
  add_packed_stages(*family, p, "CLUSTER * slices", "1");
  return family;
}

}  // namespace tilesmith::plugin::inverted_residual
