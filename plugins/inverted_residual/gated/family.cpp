#include "plugins/inverted_residual/stages.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

constexpr std::int64_t gate_warps = 8, most_squeeze = 256;

/// Of one hidden channel's packed weights and bias.
std::int64_t excitation_bytes(const Problem& p) {
  return 2 * round_up(p.squeeze, 8) + 16;
}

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

/// The second launch.
template <class Number>
struct ExciteLayout {
  NamedSizes<Number> name;
  ProjectionLayout<Number> projection;
  Number shared_bytes = 0, min_blocks = 0;

  ExciteLayout(const Problem& p, const Number& rows, const Number& cluster, const Number& columns)
      : projection(name, p, rows, cluster, columns) {
    const Number& steps = projection.steps;
    const Number run = name("run_bytes", 16 * round_up(rows, 16) + 64);
    const Number excite_at = name("excite_at", name("values_at", projection.end) + 2 * steps * run);
    const Number squeezed_at = name("squeezed_at", excite_at + 16 * excitation_bytes(p) * steps);
    const Number gates_at = name("gates_at", squeezed_at + 4 * round_up(p.squeeze, 8));
    shared_bytes = name("gate_shared_bytes", larger(gates_at + 32 * steps, projection.inbox_end));
    min_blocks =
        name("gate_min_blocks", resident_blocks<Number>(p.gpu, name("gate_warps", gate_warps),
                                                        projection.registers(gate_warps) + 8, shared_bytes));
  }
};

void offer_squeeze(Ranking<Table>& ranking, const Problem& p, std::int64_t tile_h, std::int64_t tile_w,
                   std::int64_t slices, std::int64_t rounds) {
  const SqueezeLayout<std::int64_t> layout(p, tile_h, tile_w, slices, rounds);
  const auto& planes = layout.hidden.planes;
  if (!meets_plane_constraints(p.gpu, planes.strip, slices, rounds, layout.shared_bytes, layout.min_blocks))
    return;
  const Cost cost = hidden_cost(p, layout.hidden);
  const Load sums = {.issue = real(slices * (12 * planes.strip + 10 + p.squeeze / 2))};
  // Each block of the second launch adds up one part from each of these blocks.
  const double parts = real(planes.tiles * layout.splits * p.squeeze) / 8;
  ranking.add(
      {{"TILE_H", tile_h}, {"TILE_W", tile_w}, {"SLICES", slices}, {"ROUNDS", rounds}},
      parts + grid_clocks(p.gpu, p.batch * planes.tiles * layout.splits, 1, layout.min_blocks,
                          cost.load + sums, cost.bytes + real(32 * slices * (planes.pixels + p.squeeze)),
                          cost.alone + 500),
      {tile_h, tile_w, slices});
}

void offer_excite(Ranking<Table>& ranking, const Problem& p, std::int64_t rows, std::int64_t cluster,
                  std::int64_t columns) {
  const ExciteLayout<std::int64_t> layout(p, rows, cluster, columns);
  const auto& projection = layout.projection;
  if (layout.shared_bytes > p.gpu.shared_per_block || projection.share(gate_warps) > most_share) return;
  const Cost cost = projection_cost(projection, gate_warps);
  const double values = real(32 * rows * projection.steps),
               weights = real(16 * excitation_bytes(p) * projection.steps);
  const Load gating = {.shared = (values + 3 * weights) / 64, .issue = 400 + values / 128 + weights / 64};
  const std::int64_t blocks = p.batch * ceil_div(p.filter.out_pixels(), rows) * cluster * columns;
  // A block that finds an SM free loads its weights while the first launch runs.
  const double late_bytes = values + (blocks > p.gpu.sms / 2 ? cost.bytes + weights : 0);
  ranking.add({{"ROWS", rows}, {"CLUSTER", cluster}, {"COLUMNS", columns}},
              grid_clocks(p.gpu, blocks, cluster, layout.min_blocks, cost.load + gating, late_bytes,
                          1500 + late_bytes / run_intake + gating.together() + cost.alone));
}

/// The launches hardly affect each other, so the starts pair the best of each, and then vary one at a time.
std::vector<Table> paired_starts(const std::vector<Table>& firsts, const std::vector<Table>& seconds) {
  std::vector<Table> starts;
  const auto add = [&](std::size_t first, std::size_t second) {
    if (first >= firsts.size() || second >= seconds.size()) return;
    starts.push_back(firsts[first]);
    append(starts.back(), seconds[second]);
  };
  add(0, 0);
  for (std::size_t i = 1; i < std::max(firsts.size(), seconds.size()); ++i) {
    add(i, 0);
    add(0, i);
  }
  return starts;
}

}  // namespace

std::optional<Family> gated_family(const Problem& p) {
  if (!p.gated() || p.squeeze > most_squeeze || !fits_stages(p)) return std::nullopt;
  const Sizes heights = tile_heights(p.filter), widths = tile_widths(p.filter);
  const Sizes slices = even_pieces(p.slices(), {2, 4, 6, 8, 12, 16, 24}),
              rounds = up_to_covering({1, 2, 3}, p.slices());
  Sizes rows = even_pieces(ceil_div(p.filter.out_pixels(), 8), {2, 4, 8, 16, 32, 64});
  for (std::int64_t& eights : rows) eights *= 8;
  const Sizes clusters = cluster_sizes(p.gpu, p.slices());
  Sizes columns;
  for (const std::int64_t units : even_pieces(p.units(), {1, 2, 4, 6, 12, 24}))
    columns.push_back(ceil_div(p.units(), units));
  columns = sorted_unique(columns);
  Ranking<Table> firsts, seconds;
  for_each_combination([&](auto... values) { offer_squeeze(firsts, p, values...); }, heights, widths, slices,
                       rounds);
  for_each_combination([&](auto... values) { offer_excite(seconds, p, values...); }, rows, clusters, columns);

  const SqueezeLayout<Formula> squeeze(p, "TILE_H", "TILE_W", "SLICES", "ROUNDS");
  const ExciteLayout<Formula> excite(p, "ROWS", "CLUSTER", "COLUMNS");
  const std::string excitation_length = fmt::format("CLUSTER * steps * {}", 8 * excitation_bytes(p));
  Family family = {
      .name = "gated",
      .params = {param("TILE_H", heights), param("TILE_W", widths), param("SLICES", slices),
                 param("ROUNDS", rounds), param("ROWS", rows), param("CLUSTER", clusters),
                 param("COLUMNS", columns)},
      .let = {{"slices", "SLICES"},
              {"blocks", "batch * tiles_down * tiles_across * splits"},
              {"gate_blocks", "batch * ceil_div(out_h * out_w, ROWS) * COLUMNS * CLUSTER"}},
      .macros = squeeze.name.macros,
      .constraints = plane_constraints(),
      .valid_when = tiled_validity("max(blocks, gate_blocks)"),
      .start = paired_starts(firsts.best({.most = 5}), seconds.best({.most = 5})),
      .scratch = {{.name = "values",
                   .type = storage_of(p.dtype),
                   .shape = {"batch", p.slices(), p.filter.out_pixels(), 16},
                   .role = "workspace"},
                  {.name = "parts", .type = "f32", .shape = {"blocks", p.squeeze}, .role = "workspace"},
                  {.name = "excitation_length", .type = "i32", .value = excitation_length},
                  {.name = "packed_excitation",
                   .type = storage_of(p.dtype),
                   .shape = {excitation_length},
                   .role = "packed"}},
      .prepare = {strided_launch(fmt::format("pack_excitation<{}>", p.hidden), excitation_length,
                                 {"excitation_length", "excite_w", "excite_bias", "packed_excitation"})},
      .launches = {{.entry = "inverted_residual_squeeze",
                    .block = {"32 * warps"},
                    .shared_memory = "shared_bytes",
                    .args = {"x", "packed_expansion", "packed_taps", "squeeze_w", "values", "parts"},
                    .overlap = overlap_if(p.overlap)},
                   {.entry = "inverted_residual_excite",
                    .grid = {"gate_blocks"},
                    .block = {"32 * gate_warps"},
                    .shared_memory = "gate_shared_bytes",
                    .args = {"x", "values", "parts", "squeeze_bias", "packed_excitation", "packed_projection",
                             "project_bias", "y"},
                    .cluster = {"CLUSTER"},
                    .overlap = overlap_if(true)}},
  };
  if (family.start.empty()) return std::nullopt;
  append(family.macros, excite.name.macros);
  append(family.constraints, {{"gate_shared_bytes <= device_shared_memory",
                               "a block's part of the projection must fit in shared memory"},
                              {fmt::format("{} <= {}", excite.projection.share(gate_warps).text, most_share),
                               "a block's sums must fit in the registers"}});
  add_packed_stages(family, p, "splits * SLICES", "COLUMNS");
  return family;
}

}  // namespace tilesmith::plugin::inverted_residual
