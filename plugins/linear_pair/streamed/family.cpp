#include "plugins/linear_pair/problem.hpp"

namespace tilesmith::plugin::linear_pair {
namespace {

constexpr std::int64_t chunk_units = 64, most_channels = 512, most_hidden = 1 << 14, most_filters = 256;

std::int64_t all_chunks(const Problem& p) {
  return ceil_div(p.hidden, chunk_units);
}

/// The filters, in whole runs of 32.
std::int64_t columns(const Problem& p) {
  return round_up(p.filters, 32);
}

/// The shorter line where it needs less padding.
std::int64_t x_line_bytes(const Problem& p) {
  return round_up(p.channels, 32) % 64 == 0 ? 128 : 64;
}

/// Of 64 rows of x, and so of one chunk's expansion.
std::int64_t expansion_bytes(const Problem& p) {
  return 64 * round_up(2 * p.channels, x_line_bytes(p));
}

std::int64_t chunk_bytes(const Problem& p) {
  return expansion_bytes(p) + 2 * chunk_units * columns(p);
}

/// The names are explained in layout.cuh.
template <class Number>
struct PairLayout {
  NamedSizes<Number> name;
  Number chunks, shared_bytes = 0;
  Number spare_registers = 0, chains_products = 0;

  PairLayout(const Problem& p, const Number& consumers, const Number& cluster, const Number& stages,
             const Number& x_stages, const Number& skip_stages, const Number& holds_x,
             const Number& bias_first)
      : chunks(name("chunks", ceil_div(all_chunks(p), cluster))) {
    name("columns", columns(p));
    name("x_line_bytes", x_line_bytes(p));
    const Number vector_bytes = 4 * ((1 + bias_first) * chunk_units * chunks + 4 * columns(p));
    name("packed_bytes", cluster * (chunks * chunk_bytes(p) + vector_bytes));
    const Number rings = stages * chunk_bytes(p) +
                         consumers * (x_stages * expansion_bytes(p) + skip_stages * (p.skip ? 8192 : 0));
    const Number inbox = either(cluster > 1, 4096 * consumers * round_up(columns(p) / 16, cluster), 0);
    shared_bytes = name("shared_bytes", name("vectors_at", larger(rings, inbox)) + vector_bytes +
                                            16 * (1 + x_stages + 2 * stages));

    // The producer's warp gets a whole warpgroup, and gives up its registers, only if the consumers need
    // them.
    const std::int64_t least = columns(p) / 2 + (p.skip || p.keeps_hidden ? 72 : 62);
    const Number at_start = 512 / (consumers + 1) / 8 * 8;
    const Number traded = either(consumers > 3, 112, either(consumers > 2, 160, 232));
    // If there is room, an expansion starts before the last projection ends.
    const Number held = holds_x * 4 * ceil_div(p.channels, 16), needed = held + columns(p) / 2 + 74;
    chains_products = name("chains_products", either(needed > traded, 0, 1));
    name("threads", 128 * consumers +
                        either(name("traded_registers", either(needed > at_start, traded, 0)) > 0, 128, 32));
    spare_registers = traded - least - held;
  }
};

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t consumers, std::int64_t cluster,
           std::int64_t stages, std::int64_t x_stages, std::int64_t skip_stages, std::int64_t holds_x) {
  const bool is_slow = !has_trait(p.activation, Trait::keeps_integers);
  const PairLayout<std::int64_t> layout(p, consumers, cluster, stages, x_stages, skip_stages, holds_x,
                                        is_slow ? 1 : 0);
  const std::int64_t tiles = ceil_div(p.batch, 64 * consumers), turns = p.gpu.waves(tiles * cluster, cluster);
  const bool is_resident = stages == layout.chunks;
  // These two pay only beside a slow activation, and only if the products can still be chained.
  const bool is_lean = is_slow && layout.chains_products > 0;
  if (holds_x > 0 && (!is_lean || x_stages > 1 || turns == 1)) return;
  if (layout.shared_bytes > p.gpu.shared_per_block || layout.spare_registers < 0 || stages > layout.chunks ||
      (stages == 1 && !is_resident) || (x_stages > 1 && (cluster > 1 || turns == 1)))
    return;

  // For one warpgroup and one chunk.
  const double products =
      tensor_clocks(64 * chunk_units, real(2 * (p.channels + columns(p)))) * (holds_x > 0 ? 0.9 : 1);
  const double activating = (is_lean   ? 260
                             : is_slow ? 300
                                       : 60) +
                            (p.skip ? 90 : 0) + (p.keeps_hidden ? 60 : 0);
  const double skip_wait = p.skip ? 1200 / real(skip_stages) : 0;
  const double weights_wait =
      is_resident ? 0 : (real(chunk_bytes(p)) / run_intake) + 900 / real(stages * stages);
  const double chunk = blended({real(consumers) * overlapped({products, activating}, 0.1),
                                products + activating + 200, skip_wait, weights_wait});

  const double rows_wait = 800 + real(consumers * expansion_bytes(p)) / matrix_intake;
  const double exchange = cluster > 1 ? 900 + real(8 * consumers * columns(p)) : 0;
  const double tile = real(layout.chunks) * chunk + real(3 * columns(p)) + exchange +
                      (x_stages > 1 || holds_x > 0 ? 0 : rows_wait);
  const double row_bytes = 2 * real(p.batch * p.row_length());
  const double weight_bytes = real((is_resident && cluster == 1 ? std::min(tiles, p.gpu.sms) : tiles) *
                                   all_chunks(p) * chunk_bytes(p));
  ranking.add({{"CONSUMERS", consumers},
               {"CLUSTER", cluster},
               {"STAGES", stages},
               {"X_STAGES", x_stages},
               {"SKIP_STAGES", skip_stages},
               {"HOLDS_X", holds_x},
               {"BIAS_FIRST", is_lean ? 1 : 0},
               {"TURNS", consumers > 1 ? 1 : 0}},
              blended({real(turns) * tile, p.gpu.memory_clocks_by_loads(row_bytes),
                       p.gpu.l2_clocks_for_bytes(row_bytes + weight_bytes)}),
              {consumers, cluster});
}

}  // namespace

std::optional<Family> streamed_family(const Problem& p) {
  if (p.channels % 8 != 0 || p.hidden % 8 != 0 || p.filters % 8 != 0 || p.channels > most_channels ||
      p.hidden > most_hidden || p.filters > most_filters)
    return std::nullopt;
  const Sizes consumers = {1, 2, 3, 4},
              clusters = p.norm ? Sizes{1} : cluster_sizes(p.gpu, all_chunks(p), {1, 2, 4, 6, 8});
  const Sizes x_stages = {1, 2}, skip_stages = p.skip ? Sizes{1, 2, 3} : Sizes{1};
  Sizes stages = {2, 3, 4};
  for (const std::int64_t cluster : clusters) stages.push_back(ceil_div(all_chunks(p), cluster));
  stages = sorted_unique(stages);
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, values...); }, consumers, clusters, stages,
                       x_stages, skip_stages, Sizes{0, 1});

  const PairLayout<Formula> layout(p, "CONSUMERS", "CLUSTER", "STAGES", "X_STAGES", "SKIP_STAGES", "HOLDS_X",
                                   "BIAS_FIRST");
  return Family{
      .name = "streamed",
      .params = {param("CONSUMERS", consumers), param("CLUSTER", clusters), param("STAGES", stages),
                 param("X_STAGES", x_stages), param("SKIP_STAGES", skip_stages), param("TURNS", Sizes{0, 1}),
                 param("HOLDS_X", Sizes{0, 1}), param("BIAS_FIRST", Sizes{0, 1})},
      .let = {{"tiles", "ceil_div(batch, 64 * CONSUMERS)"},
              {"blocks", "tiles * CLUSTER if CLUSTER > 1 else min(tiles, device_sms)"}},
      .macros = layout.name.macros,
      .constraints = {{"device_arch == 90", "only Hopper has wgmma"},
                      {"min(2, chunks) <= STAGES <= chunks",
                       "a chunk loads while another is in use, and has one stage at most"},
                      {"CONSUMERS > 1 or TURNS == 0", "one warpgroup has nobody to take turns with"},
                      {"CLUSTER == 1 or X_STAGES == 1", "a cluster has only one tile"},
                      {"shared_bytes <= device_shared_memory", "the stages must fit in shared memory"},
                      {layout.spare_registers.text + " >= 0",
                       "the sums of both layers must fit in the registers"}},
      .valid_when = {packet_alignment(), {"batch < 2**30", "rows are counted in 32 bits"}},
      .start = ranking.best({.most = 6, .most_slowdown = 1.6, .leaders = 2}),
      .scratch = {null_pointer("nothing"),
                  {.name = "packed", .type = "u8", .shape = {"packed_bytes"}, .role = "packed"},
                  {.name = "x_map",
                   .tensor_map = TensorMap{"x", {64, x_line_bytes(p) / 2}, x_line_bytes(p)}}},
      .prepare = {strided_launch(
          "pack_pair", "packed_bytes // 4",
          {"expand_w", "expand_bias", "project_w", "project_bias", buffer_if(p.scale, "scale"),
           buffer_if(p.norm, "norm_scale"), buffer_if(p.norm, "norm_bias"), "packed"})},
      .launches = {{.entry = "linear_pair_streamed",
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x_map", "packed", buffer_if(p.skip, "skip"),
                             buffer_if(p.residual, "residual"), "y", buffer_if(p.keeps_hidden, "h")},
                    .cluster = {"CLUSTER"},
                    .overlap = overlap_if(p.overlap)}}};
}

}  // namespace tilesmith::plugin::linear_pair
