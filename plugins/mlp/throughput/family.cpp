#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "plugins/common/spaces/formula.hpp"
#include "plugins/mlp/fused.hpp"

namespace tilesmith::plugin::mlp {
namespace {

constexpr std::int64_t least_stages = 2, most_stages = 8, most_piece_terms = 128;

/// ptxas keeps wgmma's operands out of this many of a thread's registers.
constexpr std::int64_t spare_registers = 26;

/// The registers of a consumer's thread, by the number of consumers. A producer takes some away.
constexpr std::array<std::int64_t, 7> registers_alone = {0, 255, 255, 168, 128, 96, 80};
constexpr std::array<std::int64_t, 7> registers_with_producer = {0, 255, 240, 160, 112, 80, 72};

bool has_map_of_x(const Problem& p) {
  return p.widths[0] % 8 == 0;
}

std::int64_t output_row_bytes(const Problem& p) {
  return p.widths.back() * size_of(p.out_dtype);
}

/// The neighbouring outputs that a lane has. Longer runs spread the lanes over the banks of shared memory,
/// but a direct store wants a run to be one packet.
std::int64_t output_run(const Problem& p, bool is_buffered) {
  std::int64_t run = widest_packet(p.out_dtype, is_buffered ? 0 : p.widths.back());
  while (run > 2 && 4 * run > p.widths.back()) run /= 2;
  return std::max<std::int64_t>(run, 2);
}

std::int64_t piece_terms(const Problem& p) {
  return std::min(round_up(p.widths[0], 16), most_piece_terms);
}

/// What a thread holds during a pass over `units` of a layer's outputs: sums, inputs, and earlier outputs.
std::int64_t pass_registers(const Problem& p, std::size_t layer, std::int64_t units) {
  const std::int64_t inputs = layer == 0 ? piece_terms(p) : round_up(p.widths[layer], 16);
  const std::int64_t earlier = p.is_last(layer) ? 0 : round_up(p.widths[layer + 1], units) - units;
  return units / 2 + (inputs + earlier) / 4;
}

/// A layer takes even passes, as few as leave room for two consumers.
std::int64_t units_of_pass(const Problem& p, std::size_t layer) {
  // The last layer should not need more registers than the others. Among the scattered values of a wide
  // layer, ptxas finds room only for short runs of sums.
  const std::int64_t widest = std::max<std::int64_t>(64, round_up(p.widest_hidden(), 32));
  const std::int64_t most = widest <= 256 ? widest : layer == 0 ? 128 : 64;
  const std::int64_t grain = p.is_last(layer) ? 4 * output_run(p, /*is_buffered=*/true) : 16;
  for (std::int64_t passes = ceil_div(p.widths[layer + 1], most);; ++passes) {
    const std::int64_t units = round_up(ceil_div(p.widths[layer + 1], passes), grain);
    if (units <= 32 || pass_registers(p, layer, units) + spare_registers <= registers_with_producer[2])
      return units;
  }
}

/// Every pass of a hidden layer is code of its own, except that a run of like layers shares it. Beyond a
/// width of 512, ptxas also takes up to a minute to fit the registers.
bool compiles_quickly(const Problem& p) {
  constexpr std::int64_t widest = 512, most_passes = 10;
  if (p.widest_hidden() > widest) return false;
  std::int64_t passes = 0;
  for (std::size_t i = 0; i + 1 < p.layers(); ++i) {
    const bool repeats = i > 1 && p.widths[i - 1] == p.widths[i] && p.widths[i] == p.widths[i + 1];
    if (!repeats) passes += ceil_div(p.widths[i + 1], units_of_pass(p, i));
  }
  return passes <= most_passes;
}

/// The sizes that follow from layout.cuh.
struct Layout {
  Sizes pass_units;
  /// For a slab: one stage of x, and the buffer of y.
  std::int64_t reader_bytes, writer_bytes;
  /// For a slab in the most demanding layer, if x comes by TMA and if it is read into registers.
  std::int64_t tma_registers = 0, reading_registers = 0;
  std::int64_t bias_bytes = 0;
  /// By the number of streamed layers: the other layers' weights, and the panels that a stage must hold.
  Sizes resident_bytes, first_panel_bytes = {0}, widest_panel_bytes = {0};

  explicit Layout(const Problem& p)
      : reader_bytes(128 * (piece_terms(p) + 8)),
        writer_bytes(64 * output_row_bytes(p)),
        resident_bytes(p.layers() + 1) {
    for (std::size_t i = 0; i < p.layers(); ++i) {
      const std::int64_t units = units_of_pass(p, i), all_units = round_up(p.widths[i + 1], units);
      const std::int64_t registers = pass_registers(p, i, units);
      pass_units.push_back(units);
      reading_registers = std::max(reading_registers, registers);
      tma_registers = std::max(tma_registers, registers - (i == 0 ? piece_terms(p) / 4 : 0));
      bias_bytes += 4 * all_units;
      for (std::size_t streamed = 0; streamed <= i; ++streamed)
        resident_bytes[streamed] += 128 * all_units * ceil_div(p.widths[i], 64);
      first_panel_bytes.push_back(128 * pass_units.front());
      widest_panel_bytes.push_back(std::max(widest_panel_bytes.back(), 128 * units));
    }
  }

  std::int64_t weight_bytes() const { return resident_bytes.front(); }
  /// Biases and barriers.
  std::int64_t small_bytes() const { return bias_bytes + 8 * std::ssize(resident_bytes) + 16 * most_stages; }
};

std::int64_t lookup(std::span<const std::int64_t> list, std::int64_t index) {
  return list[index];
}
Formula lookup(std::span<const std::int64_t> list, const Formula& index) {
  return fmt::format("[{}][{}]", fmt::join(list, ", "), index.text).c_str();
}

/// As supply.cuh lays out shared memory for a block of `slabs`. Each stage holds `x_rows` that come by TMA.
template <class Number>
struct Memory {
  Number fixed_bytes, stage_bytes;

  Memory(const Layout& layout, Number slabs, Number streamed, Number reader_stages, Number buffers_y,
         Number x_rows)
      : fixed_bytes(lookup(layout.resident_bytes, streamed) + layout.small_bytes() +
                    slabs * (reader_stages * layout.reader_bytes + buffers_y * layout.writer_bytes)),
        stage_bytes(larger(lookup(layout.widest_panel_bytes, streamed),
                           lookup(layout.first_panel_bytes, streamed) + 128 * x_rows)) {}
};

/// None; the first, if it is long; and as few as leave most of shared memory to the stages.
Sizes streamed_counts(const Problem& p, const Layout& layout) {
  const Sizes& resident = layout.resident_bytes;
  Sizes counts;
  if (resident[0] < p.gpu.shared_per_block) counts.push_back(0);
  if (resident[1] < p.gpu.shared_per_block && p.widths[0] > most_piece_terms) counts.push_back(1);
  if (resident[0] > p.gpu.shared_per_sm * 9 / 16) {
    const auto leaves_room = [&](std::int64_t bytes) { return bytes <= p.gpu.shared_per_sm * 3 / 14; };
    counts.push_back(std::ranges::find_if(resident, leaves_room) - resident.begin());
  }
  return sorted_unique(counts);
}

// ---- Start candidates

struct Candidate {
  std::int64_t consumers, slabs, streamed;
  std::int64_t reader_stages;  ///< None if x comes by TMA.
  bool buffers_y;

  bool x_by_tma() const { return reader_stages == 0; }
  bool has_ring() const { return streamed > 0 || x_by_tma(); }
  std::int64_t tile_rows() const { return 64 * slabs * consumers; }

  bool fits(const Layout& layout, const Gpu& gpu) const {
    const std::int64_t registers = slabs * (x_by_tma() ? layout.tma_registers : layout.reading_registers);
    const std::int64_t room = (has_ring() ? registers_with_producer : registers_alone)[consumers];
    const Memory<std::int64_t> memory(layout, consumers * slabs, streamed, reader_stages, buffers_y,
                                      x_by_tma() ? tile_rows() : 0);
    const std::int64_t bytes = memory.fixed_bytes + least_stages * memory.stage_bytes;
    return registers + spare_registers <= room && bytes <= gpu.shared_per_block;
  }

  Table table() const {
    return {{"CONSUMERS", consumers}, {"SLABS", slabs},
            {"STREAMED", streamed},   {"X_STAGES", x_by_tma() ? Value("tma") : Value(reader_stages)},
            {"BUFFER_Y", buffers_y},  {"IN_TURN", false}};
  }
};

/// Roughly, the clocks that a slab's stores take. Those of part of a sector are slow.
std::int64_t store_clocks(const Problem& p, bool buffers_y) {
  const std::int64_t bytes = output_row_bytes(p);
  if (buffers_y) return 100 + 3 * bytes;
  return bytes <= 32 || bytes % 32 == 0 ? 3 * bytes : bytes % 16 == 0 ? 6 * bytes : 20 * bytes;
}

/// Roughly, the clocks of the busiest SM.
double cost(const Problem& p, const Layout& layout, const Candidate& c) {
  const std::int64_t rounds = p.gpu.waves(ceil_div(p.batch, c.tile_rows()));
  const std::int64_t slabs =
      c.slabs * (c.has_ring() ? rounds * c.consumers : p.gpu.waves(ceil_div(p.batch, 64 * c.slabs)));
  const double slab_products = tensor_clocks(64, real(layout.weight_bytes()));
  const std::int64_t resident = layout.resident_bytes[c.streamed];
  const std::int64_t loaded =
      resident + rounds * (layout.weight_bytes() - resident) +
      slabs * (128 * p.widths[0] + 64 * output_row_bytes(p) * p.epilogue.large_operands());
  const std::int64_t pauses = 300 * std::ssize(p.widths) + c.slabs * layout.bias_bytes;

  // Tensor cores, memory, and one consumer's path through the layers.
  const double limits = overlapped(
      {real(slabs) * slab_products, real(loaded / run_intake + slabs * store_clocks(p, c.buffers_y)),
       real(rounds) * (real(c.slabs) * slab_products + real(pauses))},
      0.25);
  const std::int64_t reading = c.x_by_tma() ? 600 : slabs * p.widths[0];  // A map must first be fetched.
  return std::floor(limits) + real(reading);
}

std::vector<Table> start_candidates(const Problem& p, const Layout& layout, const Sizes& streamed_counts) {
  Ranking<Table> ranking;
  // Of the two ways to store, only the better that fits.
  const auto offer = [&](Candidate c) {
    c.buffers_y = store_clocks(p, true) < store_clocks(p, false);
    c.buffers_y = c.buffers_y && c.fits(layout, p.gpu);
    if (c.fits(layout, p.gpu)) ranking.add(c.table(), cost(p, layout, c));
  };
  const auto offer_readers = [&](std::int64_t streamed, std::int64_t consumers, std::int64_t slabs) {
    const bool has_room =
        Candidate{consumers, slabs, streamed, 2, output_row_bytes(p) % 32 != 0}.fits(layout, p.gpu);
    offer({consumers, slabs, streamed, has_room ? 2 : 1});
    if (has_map_of_x(p)) offer({consumers, slabs, streamed, 0});
  };
  for_each_combination(offer_readers, streamed_counts, Sizes{1, 2, 3, 4, 6}, Sizes{1, 2});
  return ranking.best({.most = p.batch < 512 ? 2U : 6U});  // Few rows are for `latency`.
}

// ---- The description

void add_threads(Family& family, const Layout& layout) {
  family.let.emplace_back("registers",
                          fmt::format("SLABS * ({} if x_by_tma else {}) + {}", layout.tma_registers,
                                      layout.reading_registers, spare_registers));
  append(
      family.macros,
      {{"consumer_registers",
        either("has_ring", lookup(registers_with_producer, "CONSUMERS"), lookup(registers_alone, "CONSUMERS"))
            .text},
       {"trades_registers", "has_ring and 2 <= CONSUMERS <= 4 and registers + 16 > 512 // (CONSUMERS + 1)"},
       {"threads", "128 * CONSUMERS + (128 if trades_registers else 32 if has_ring else 0)"}});
  family.constraints.push_back(
      {"registers <= consumer_registers", "a layer's inputs, sums and outputs must fit in registers"});
}

void add_shared_memory(Family& family, const Layout& layout) {
  const Memory<Formula> memory(layout, "(CONSUMERS * SLABS)", "STREAMED", "reader_stages", "BUFFER_Y",
                               "(tile_rows if x_by_tma else 0)");
  family.let.emplace_back("fixed_bytes", memory.fixed_bytes.text);
  append(family.macros,
         {{"stage_bytes", memory.stage_bytes.text},
          {"ring_stages",
           fmt::format("min((device_shared_memory - fixed_bytes) // stage_bytes, {}) if has_ring else 0",
                       most_stages)},
          {"shared_bytes", "fixed_bytes + ring_stages * stage_bytes"}});
  family.constraints.push_back(
      {fmt::format("fixed_bytes + {} * stage_bytes <= device_shared_memory", least_stages),
       "the resident layers and the stages must fit in shared memory"});
}

}  // namespace

std::optional<Family> throughput_family(const Problem& p) {
  if (!can_fuse(p) || !compiles_quickly(p)) return std::nullopt;
  const Layout layout(p);
  const Sizes streamed = streamed_counts(p, layout);
  const bool has_map = has_map_of_x(p);
  std::vector<Value> x_stages = {1, 2, 4};
  if (has_map) x_stages.emplace_back("tma");

  Family family = {
      .name = "throughput",
      .params = {{"CONSUMERS", {1, 2, 3, 4, 6}},
                 {"SLABS", {1, 2}},
                 param("STREAMED", streamed),
                 {"X_STAGES", x_stages},
                 {"BUFFER_Y", {false, true}},
                 {"IN_TURN", {false, true}}},
      .let = {{"has_ring", "STREAMED > 0 or x_by_tma"},
              {"tile_rows", "64 * SLABS * CONSUMERS"},
              {"tiles", "ceil_div(batch, tile_rows)"},
              // Blocks that work in rounds are as few as can finish in the same number of them.
              {"blocks",
               "ceil_div(tiles, ceil_div(tiles, device_sms)) if has_ring else "
               "min(device_sms, ceil_div(batch, 64 * SLABS))"}},
      .macros = {{"pass_units", fmt::format("'{}'", fmt::join(layout.pass_units, ", "))},
                 {"output_run",
                  fmt::format("{} if BUFFER_Y else {}", output_run(p, true), output_run(p, false))},
                 {"has_map_of_x", has_map},
                 {"x_by_tma", "X_STAGES == 'tma'"},
                 {"reader_stages", "0 if x_by_tma else X_STAGES"},
                 {"box_rows", "tile_rows if tile_rows <= 256 else 64 * SLABS"}},
      .constraints = {{"device_arch == 90", "only Hopper has wgmma"},
                      {"not IN_TURN or (has_ring and CONSUMERS > 1 and STREAMED < layers)",
                       "turns are for resident layers, among warpgroups with as many tiles"}},
      .valid_when = fused_validity(),
      .start = start_candidates(p, layout, streamed),
      .launches = {{.entry = "mlp_throughput",
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x", has_map ? "x_map" : "x", "packed", "y"}}},
  };
  if (family.start.empty()) return std::nullopt;
  if (has_map)
    family.scratch.push_back({.name = "x_map", .tensor_map = TensorMap{"x", {"box_rows", 64}, 128}});
  add_threads(family, layout);
  add_shared_memory(family, layout);
  complete_launch(family, p);
  add_packed_network(family, p, layout.weight_bytes() + layout.bias_bytes);
  return family;
}

}  // namespace tilesmith::plugin::mlp
