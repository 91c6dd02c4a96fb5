// The families `fused` and `whole`, in which a cluster takes a tile from x to y.
#include "inverted_residual_families.hpp"
#include "plugins/inverted_residual/stages.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

template <class Number>
struct TileLayout {
  NamedSizes<Number> name;
  ProjectionLayout<Number> projection;
  HiddenLayout<Number> hidden;
  Number holds_gates = 0, shared_bytes = 0, min_blocks = 0;

  TileLayout(const Problem& p, const Number& tile_h, const Number& tile_w, const Number& cluster,
             const Number& rounds, const Number& streams)
      : projection(name, p, tile_h * tile_w, cluster, 1, streams),
        hidden(name, p, tile_h, tile_w, name("slices", projection.steps), rounds, projection.end) {
    Number end = hidden.end;
    if (p.gated()) {
      const GatingLayout<Number> gating(name, p.gpu, p.squeeze, hidden.slices, cluster, hidden.end);
      holds_gates = gating.holds_weights;
      end = gating.end;
    }
    shared_bytes = name("shared_bytes", larger(end, projection.inbox_end));
    const Number registers = larger(hidden.registers, projection.registers(hidden.warps));
    // A few spilled registers are better than no block at all.
    const Number squeezed = smaller(resident_blocks(p.gpu, hidden.warps, registers - 24, shared_bytes), 1);
    min_blocks =
        name("min_blocks", larger(resident_blocks(p.gpu, hidden.warps, registers, shared_bytes), squeezed));
  }
};

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
           std::int64_t cluster, std::int64_t rounds, const std::string& weights) {
  const bool streams = weights == "streamed";
  const TileLayout<std::int64_t> layout(p, tile_h, tile_w, cluster, rounds, streams ? 1 : 0);
  const auto& hidden = layout.hidden;
  if (!meets_plane_constraints(p.gpu, hidden.planes.strip, hidden.slices, rounds, layout.shared_bytes,
                               layout.min_blocks) ||
      layout.projection.share(hidden.warps) > most_share)
    return;
  const Cost front = hidden_cost(p, hidden), back = projection_cost(layout.projection, hidden.warps);
  const std::int64_t blocks = p.batch * hidden.planes.tiles * cluster;
  const double gate_bytes = p.gated() ? real(hidden.slices * gate_weight_bytes(p.squeeze)) : 0;
  const double gating = p.gated() ? 1000 + gate_bytes / (layout.holds_gates > 0 ? 128 : 24) : 0;
  // A block that finds an SM free loads early weights while the previous kernel runs.
  const bool finds_room = blocks <= p.gpu.sms / 2 || (blocks <= p.gpu.sms && layout.min_blocks > 1);
  const double weights_wait = streams             ? 300 + back.bytes / run_intake
                              : weights == "late" ? 100
                              : finds_room        ? 0
                                                  : (back.bytes + gate_bytes) / run_intake;
  ranking.add(
      {{"TILE_H", tile_h},
       {"TILE_W", tile_w},
       {"CLUSTER", cluster},
       {"ROUNDS", rounds},
       {"WEIGHTS", weights}},
      grid_clocks(p.gpu, blocks, cluster, layout.min_blocks, front.load + back.load,
                  front.bytes + back.bytes + gate_bytes, front.alone + back.alone + gating + weights_wait),
      {tile_h * tile_w, cluster}, rounds);
}

/// The `launch` needs only its entry and arguments.
std::optional<Family> tile_family(const Problem& p, std::string name, const Sizes& heights,
                                  const Sizes& widths, Launch launch) {
  if (!fits_stages(p)) return std::nullopt;
  const Sizes clusters = cluster_sizes(p.gpu, p.slices()), rounds = up_to_covering({1, 2, 3, 4}, p.slices());
  const std::vector<std::string> weights = {"early", "late", "streamed"};
  Ranking<Table> ranking;
  for_each_combination([&](const auto&... values) { offer(ranking, p, values...); }, heights, widths,
                       clusters, rounds, weights);

  const TileLayout<Formula> layout(p, "TILE_H", "TILE_W", "CLUSTER", "ROUNDS", "streams");
  launch.block = {"32 * warps"};
  launch.shared_memory = "shared_bytes";
  launch.cluster = {"CLUSTER"};
  launch.overlap = overlap_if(p.overlap);
  Family family = {.name = std::move(name),
                   .params = {param("TILE_H", heights), param("TILE_W", widths), param("CLUSTER", clusters),
                              param("ROUNDS", rounds), param("WEIGHTS", weights)},
                   .let = {{"streams", "1 if WEIGHTS == 'streamed' else 0"},
                           {"blocks", "batch * tiles_down * tiles_across * CLUSTER"}},
                   .macros = layout.name.macros,
                   .constraints = plane_constraints(),
                   .valid_when = tiled_validity("blocks"),
                   .start = ranking.best({.most = 8, .most_slowdown = 2, .leaders = 3, .skips_twins = true}),
                   .launches = {std::move(launch)}};
  if (family.start.empty()) return std::nullopt;
  family.constraints.push_back({fmt::format("{} <= {}", layout.projection.share("warps").text, most_share),
                                "the tile's sums must fit in the registers"});
  add_packed_front(family, p, "CLUSTER * slices");
  if (p.gated()) add_packed_excitation(family, p.dtype, p.hidden, p.squeeze);
  add_packed_projection(family, p, "1");
  return family;
}

}  // namespace

std::optional<Family> fused_family(const Problem& p) {
  if (p.gated()) return std::nullopt;
  return tile_family(
      p, "fused", tile_heights(p.filter), tile_widths(p.filter),
      {.entry = "inverted_residual_fused",
       .args = {"x", "packed_expansion", "packed_taps", "packed_projection", "project_bias", "y"}});
}

std::optional<Family> whole_family(const Problem& p) {
  if (!p.gated() || p.squeeze > most_squeeze || p.filter.out_width > 32) return std::nullopt;
  // A few clusters leave most SMs idle, which pays only if an image is little work.
  if (32 * p.batch < p.gpu.sms && p.hidden * p.filter.in_pixels() > 40'000) return std::nullopt;
  return tile_family(p, "whole", {p.filter.out_height}, {p.filter.out_width},
                     {.entry = "inverted_residual_whole",
                      .args = {"x", "packed_expansion", "packed_taps", "squeeze_w", "squeeze_bias",
                               "packed_excitation", "packed_projection", "project_bias", "y"}});
}

}  // namespace tilesmith::plugin::inverted_residual
