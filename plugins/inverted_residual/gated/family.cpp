#include "plugins/inverted_residual/excitation.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

/// The first launch.
template <class Number>
struct SqueezeLayout {
  NamedSizes<Number> name;
  Number splits;
  HiddenLayout<Number> hidden;
  Number shared_bytes, min_blocks;

  SqueezeLayout(const Problem& p, const Number& tile_h, const Number& tile_w, const Number& slices,
                const Number& rounds)
      : splits(name("splits", ceil_div(p.slices(), slices))),
        hidden(name, p, tile_h, tile_w, slices, rounds,
               name("channel_sums_at", 32 * p.squeeze * slices) + 64 * slices),
        shared_bytes(name("shared_bytes", hidden.end)),
        min_blocks(
            name("min_blocks", resident_blocks(p.gpu, hidden.warps, hidden.registers + 8, shared_bytes))) {}
};

void offer_squeeze(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
                   std::int64_t slices, std::int64_t rounds) {
  const SqueezeLayout<std::int64_t> layout(p, tile_h, tile_w, slices, rounds);
  const auto& planes = layout.hidden.planes;
  if (!meets_plane_constraints(p.gpu, planes.strip, slices, rounds, layout.shared_bytes, layout.min_blocks))
    return;
  const Cost cost = hidden_cost(p, layout.hidden);
  const Load sums = {.issue = real(slices * (12 * planes.strip + 10 + p.squeeze / 2))};
  const double parts = parts_clocks(p, planes.tiles * layout.splits);
  ranking.add(
      {{"TILE_H", tile_h}, {"TILE_W", tile_w}, {"SLICES", slices}, {"ROUNDS", rounds}},
      parts + grid_clocks(p.gpu, p.batch * planes.tiles * layout.splits, 1, layout.min_blocks,
                          cost.load + sums, cost.bytes + real(32 * slices * (planes.pixels + p.squeeze)),
                          cost.alone + 500),
      {tile_h, tile_w, slices});
}

}  // namespace

std::optional<Family> gated_family(const Problem& p) {
  if (!p.gated() || p.squeeze > most_squeeze || !fits_stages(p)) return std::nullopt;
  const Sizes heights = tile_heights(p.filter), widths = tile_widths(p.filter);
  const Sizes slices = even_pieces(p.slices(), {2, 4, 6, 8, 12, 16, 24}),
              rounds = up_to_covering({1, 2, 3}, p.slices());
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer_squeeze(ranking, p, values...); }, heights, widths, slices,
                       rounds);

  Family family = {
      .name = "gated",
      .params = {param("TILE_H", heights), param("TILE_W", widths), param("SLICES", slices),
                 param("ROUNDS", rounds)},
      .let = {{"slices", "SLICES"}, {"blocks", "batch * tiles_down * tiles_across * splits"}},
      .macros = SqueezeLayout<Formula>(p, "TILE_H", "TILE_W", "SLICES", "ROUNDS").name.macros,
      .constraints = plane_constraints(),
      .valid_when = tiled_validity("blocks"),
      .start = ranking.best({.most = 5}),
      .launches = {{.entry = "inverted_residual_squeeze",
                    .block = {"32 * warps"},
                    .shared_memory = "shared_bytes",
                    .args = {"x", "packed_expansion", "packed_taps", "squeeze_w", "values", "parts"},
                    .overlap = overlap_if(p.overlap)}}};
  add_packed_front(family, p, "splits * SLICES");
  return with_excitation(std::move(family), p, "tiles_down * tiles_across * splits");
}

}  // namespace tilesmith::plugin::inverted_residual
