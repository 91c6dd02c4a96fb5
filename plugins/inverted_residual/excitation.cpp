#include "plugins/inverted_residual/excitation.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

constexpr std::int64_t gate_warps = 8;

template <class Number>
struct ExciteLayout {
  NamedSizes<Number> name;
  ProjectionLayout<Number> projection;
  Number shared_bytes = 0, min_blocks = 0;

  ExciteLayout(const Problem& p, const Number& rows, const Number& cluster, const Number& columns,
               const Number& runs)
      : projection(name, p, rows, cluster, columns) {
    const Number& steps = projection.steps;
    const Number run = name("run_bytes", 16 * round_up(rows, 16) + 64);
    const Number excite_at =
        name("excite_at", name("values_at", projection.end) + 2 * steps * run * smaller(runs, 2));
    const Number squeezed_at = name("squeezed_at", excite_at + 16 * excitation_bytes(p.squeeze) * steps);
    const Number gates_at = name("gates_at", squeezed_at + 4 * round_up(p.squeeze, 8));
    shared_bytes = name("gate_shared_bytes", larger(gates_at + 32 * steps, projection.inbox_end));
    min_blocks =
        name("gate_min_blocks", resident_blocks<Number>(p.gpu, name("gate_warps", gate_warps),
                                                        projection.registers(gate_warps) + 8, shared_bytes));
  }
};

void offer_excite(Ranking<Table>& ranking, const Problem& p, std::int64_t rows, std::int64_t cluster,
                  std::int64_t columns, std::int64_t runs) {
  const ExciteLayout<std::int64_t> layout(p, rows, cluster, columns, runs);
  const auto& projection = layout.projection;
  if (layout.shared_bytes > p.gpu.shared_per_block || projection.share(gate_warps) > most_share ||
      (runs > 1 && (cluster > 1 || (runs - 1) * rows >= p.filter.out_pixels())))
    return;
  const Cost cost = projection_cost(projection, gate_warps);
  const double values = real(32 * rows * projection.steps),
               weights = real(16 * excitation_bytes(p.squeeze) * projection.steps);
  const Load gating = {.shared = 3 * weights / 64, .issue = 400 + weights / 64};
  const Load run = cost.load + Load{.shared = values / 64, .issue = values / 128};
  const std::int64_t blocks = p.batch * ceil_div(p.filter.out_pixels(), runs * rows) * cluster * columns;
  // A block that finds an SM free loads its weights while the first launch runs.
  const double first_bytes = values + (blocks > p.gpu.sms / 2 ? cost.bytes + weights : 0);
  const double later_runs = real(runs - 1) * blended({600 + values / run_intake, 300 + cost.alone});
  ranking.add({{"ROWS", rows}, {"CLUSTER", cluster}, {"COLUMNS", columns}, {"RUNS", runs}},
              grid_clocks(p.gpu, blocks, cluster, layout.min_blocks, real(runs) * run + gating,
                          first_bytes + real(runs - 1) * values,
                          1500 + first_bytes / run_intake + gating.together() + cost.alone + later_runs),
              {rows, cluster, columns});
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

std::optional<Family> with_excitation(Family family, const Problem& p, const std::string& parts) {
  Sizes rows = even_pieces(ceil_div(p.filter.out_pixels(), 8), {2, 4, 8, 16, 32, 64});
  for (std::int64_t& eights : rows) eights *= 8;
  const Sizes clusters = cluster_sizes(p.gpu, p.slices());
  Sizes columns;
  for (const std::int64_t units : even_pieces(p.units(), {1, 2, 4, 6, 12, 24}))
    columns.push_back(ceil_div(p.units(), units));
  columns = sorted_unique(columns);
  const Sizes runs = up_to_covering({1, 2, 3, 4, 5, 7, 10, 14}, ceil_div(p.filter.out_pixels(), 64));
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer_excite(ranking, p, values...); }, rows, clusters, columns,
                       runs);
  family.start = paired_starts(family.start, ranking.best({.most = 5, .leaders = 2}));
  if (family.start.empty()) return std::nullopt;

  const ExciteLayout<Formula> layout(p, "ROWS", "CLUSTER", "COLUMNS", "RUNS");
  append(family.params,
         {param("ROWS", rows), param("CLUSTER", clusters), param("COLUMNS", columns), param("RUNS", runs)});
  family.let.emplace_back("gate_blocks", "batch * ceil_div(out_h * out_w, RUNS * ROWS) * COLUMNS * CLUSTER");
  append(family.macros, layout.name.macros);
  family.macros.emplace_back("squeeze_parts", parts);
  append(family.constraints, {{"RUNS == 1 or CLUSTER == 1", "a cluster takes only one run"},
                              {"(RUNS - 1) * ROWS < out_h * out_w", "a block's runs lie in one image"},
                              {"gate_shared_bytes <= device_shared_memory",
                               "a block's part of the projection must fit in shared memory"},
                              {fmt::format("{} <= {}", layout.projection.share(gate_warps).text, most_share),
                               "a block's sums must fit in the registers"}});
  family.valid_when.push_back(tiled_validity("gate_blocks").back());

  append(family.scratch, {{.name = "values",
                           .type = storage_of(p.dtype),
                           .shape = {"batch", p.slices(), p.filter.out_pixels(), 16},
                           .role = "workspace"},
                          {.name = "parts",
                           .type = "f32",
                           .shape = {"batch", p.squeeze, "squeeze_parts"},
                           .role = "workspace"}});
  add_packed_excitation(family, p.dtype, p.hidden, p.squeeze);
  add_packed_projection(family, p, "COLUMNS");
  family.launches.push_back({.entry = "inverted_residual_excite",
                             .grid = {"gate_blocks"},
                             .block = {"32 * gate_warps"},
                             .shared_memory = "gate_shared_bytes",
                             .args = {"x", "values", "parts", "squeeze_bias", "packed_excitation",
                                      "packed_projection", "project_bias", "y"},
                             .cluster = {"CLUSTER"},
                             .overlap = overlap_if(true)});
  return family;
}

}  // namespace tilesmith::plugin::inverted_residual
