#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/gemm/quantised/packing.hpp"

namespace tilesmith::plugin::gemm::quantised {
namespace {

template <class Number>
struct WgmmaTiling {
  Number rows, slabs, consumers, ping_pong, cluster_n, splits, terms, batch;

  Number columns() const { return slabs * either(ping_pong, 1, consumers) * 64; }
  Number sum_registers() const { return slabs * rows / 2; }
  /// With two batches of fragments, each slab's codes and scales, and some to spare.
  Number registers() const { return sum_registers() + slabs * (batch * 8 + 6) + 28; }
  Number most_registers() const { return either(consumers > 3, 96, either(consumers > 2, 160, 232)); }
  Number stage_bytes(const Problem& p) const {
    return round_up(rows * terms * 2 + run_bytes(p, columns(), terms), Number(1024));
  }
  plugin::hopper::Layout<Number> layout() const { return {0, columns(), rows, splits}; }
  /// As many as fit beside those of the other `blocks` of an SM.
  Number stages(const Problem& p, const Number& shared_bytes, const Number& blocks) const {
    return smaller(16, ((shared_bytes + 1024) / blocks - 1024 - layout().other_bytes()) /
                           plugin::hopper::with_barriers(stage_bytes(p)));
  }
};

struct WgmmaChoice : WgmmaTiling<std::int64_t> {
  std::int64_t blocks_per_sm;

  std::int64_t cluster_size() const { return cluster_n * splits; }
  std::int64_t cluster_tiles(const Problem& p) const {
    return ceil_div(p.m, rows) * ceil_div(p.n, columns() * cluster_n);
  }
  std::int64_t resident_clusters(const Problem& p) const {
    return std::max<std::int64_t>(1, blocks_per_sm * p.gpu.usable_sms(cluster_size()) / cluster_size());
  }
};

/// The same rules as the constraints have.
bool is_allowed(const Problem& p, const WgmmaChoice& t) {
  const std::int64_t tiles = t.cluster_tiles(p);
  return t.registers() <= t.most_registers() && t.rows % (8 * t.cluster_n) == 0 && t.cluster_size() <= 8 &&
         (t.cluster_n * t.columns() == 64 || t.cluster_n * t.columns() < 2 * p.n) &&
         32 * t.batch <= t.terms &&
         (t.ping_pong == 0 || (t.consumers == 2 && t.splits == 1 && tiles > t.resident_clusters(p))) &&
         t.splits <= ceil_div(padded_terms(p), t.terms) &&
         (t.splits == 1 || tiles * t.cluster_size() <= 4 * p.gpu.sms) &&
         (t.blocks_per_sm == 1 ||
          (t.registers() * ceil_div(t.blocks_per_sm * (4 * t.consumers + 2), 4) <= 512 &&
           tiles * t.cluster_size() > (t.blocks_per_sm - 1) * p.gpu.sms)) &&
         t.stages(p, p.gpu.shared_per_block, t.blocks_per_sm) >= 3;
}

double clocks_of(const Problem& p, const WgmmaChoice& t) {
  const std::int64_t tiles = t.cluster_tiles(p), rounds = ceil_div(tiles, t.resident_clusters(p));
  const std::int64_t steps = ceil_div(padded_terms(p), t.terms * t.splits);
  const double together = real(p.gpu.waves(ceil_div(tiles, rounds) * t.cluster_size(), t.cluster_size()));
  const double run = real(run_bytes(p, t.columns(), t.terms)), a_bytes = real(t.rows * t.terms * 2);

  // One step of the blocks of an SM. A lone warpgroup cannot hide its waits.
  const double fragments = together * real(t.columns() / 64 * t.terms / 16);
  const double warps = together * real(t.ping_pong != 0 ? 1 : t.consumers);
  const double unpacking = (p.bits == 4 ? 27 : 32) + 7 / real(t.slabs * t.batch) + 120 / real(t.terms);
  const double step = blended({fragments * real(t.rows / 2), fragments * unpacking * (1 + 0.8 / warps),
                               together * (run + a_bytes) / matrix_intake});

  const double memory = p.gpu.memory_clocks_by_tma(run * real(ceil_div(p.n, t.columns()) * steps * t.splits));
  const double from_l2 =
      p.gpu.l2_clocks_for_bytes(real(tiles * t.splits * steps) * (real(t.cluster_n) * run + a_bytes)) / 3;
  const double waiting =
      real(rounds * steps) / real(t.stages(p, p.gpu.shared_per_block, t.blocks_per_sm) - 1) * 1800;
  const double outputs = real(t.rows * t.columns());
  const double storing = outputs / 7 * (t.ping_pong != 0 ? 1 : real(rounds));
  const double adding = real(t.splits - 1) * (250 + outputs / real(14 * t.splits));
  return blended({memory, from_l2, waiting, real(rounds * steps) * step}) + 0.7 * step + storing + adding +
         100 * real(t.cluster_size() - 1);
}

/// Those that cover m with the least padding, and some that serve any m.
Sizes heights_of(const Problem& p) {
  Sizes heights = even_pieces(p.m, {64, 96, 128, 160, 192, 256});
  for (std::int64_t& rows : heights) rows = round_up(rows, rows > 16 ? 16 : 8);
  if (p.m > 256) append(heights, {128, 256});
  return sorted_unique(heights);
}

}  // namespace

std::optional<Family> wgmma_family(const Problem& p) {
  if (!suits_tensor_cores(p)) return std::nullopt;
  const Sizes slabs = {1, 2}, consumers = {1, 2, 3, 4}, clusters = {1, 2, 4}, splits = {1, 2, 4, 8};
  const Sizes batches = {1, 2, 4}, blocks_per_sm = {1, 2, 4}, stages = {3, 4, 6, 16};
  Ranking<WgmmaChoice> ranking;
  for_each_combination(
      [&](std::int64_t blocks, auto... values) {
        const WgmmaChoice t{{values...}, blocks};
        if (is_allowed(p, t))
          ranking.add(t, clocks_of(p, t), {t.rows, t.slabs, t.consumers, t.ping_pong, t.cluster_n, t.splits});
      },
      blocks_per_sm, heights_of(p), slabs, consumers, Sizes{0, 1}, clusters, splits, step_sizes(p), batches);
  const bool reads_b_once = p.m <= 256;

  const WgmmaTiling<Formula> t{"BLOCK_M",   "SLABS",  "CONSUMERS", "PING_PONG",
                               "CLUSTER_N", "SPLITS", "BLOCK_K",   "BATCH"};
  Family family = {
      .name = "quantised_wgmma",
      .source = "gemm/quantised/wgmma/kernel.cu",
      .params = {param("BLOCK_M", heights_of(p)),
                 param("SLABS", slabs),
                 param("CONSUMERS", consumers),
                 {"PING_PONG", {false, true}},
                 param("CLUSTER_N", clusters),
                 param("SPLITS", splits),
                 param("BLOCK_K", step_sizes(p)),
                 param("BATCH", batches),
                 param("BLOCKS_PER_SM", blocks_per_sm),
                 param("STAGES", stages),
                 param("PREFETCH", reads_b_once ? Sizes{0, 2, 4} : Sizes{0}),
                 {"EVICT_B", reads_b_once ? std::vector<Value>{false, true} : std::vector<Value>{false}}},
      .let = {{"BLOCK_N", t.columns().text},
              {"registers", t.registers().text},
              {"most_stages", t.stages(p, "device_shared_memory", "BLOCKS_PER_SM").text},
              {"cluster_size", "CLUSTER_N * SPLITS"},
              {"cluster_tiles", "ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N * CLUSTER_N)"},
              // A cluster must lie within one group of SMs, so those of four or more leave some idle.
              {"usable_sms", "device_sms if cluster_size <= 2 else device_sms * 10 // 11"},
              {"rounds", "ceil_div(cluster_tiles, max(1, BLOCKS_PER_SM * usable_sms // cluster_size))"}},
      .macros = {{"block_n", "BLOCK_N"},
                 {"ring_stages", "min(STAGES, most_stages)"},
                 {"trades_registers", "CONSUMERS in [2, 3] and registers > 96 + 24 * (4 - CONSUMERS)"},
                 {"threads", "128 * CONSUMERS + (128 if trades_registers else 64)"}},
      .constraints =
          {{"device_arch == 90", "only Hopper has wgmma"},
           {"registers <= " + t.most_registers().text, "the sums and fragments must fit in registers"},
           {"BLOCK_M % (8 * CLUSTER_N) == 0", "each block loads whole patterns of the swizzle"},
           {"cluster_size <= 8", "larger clusters leave too many SMs idle"},
           {"CLUSTER_N * BLOCK_N == 64 or CLUSTER_N * BLOCK_N < 2 * n",
            "most of a cluster should lie within C"},
           {"32 * BATCH <= BLOCK_K", "a stage has an even number of batches"},
           {"not PING_PONG or (CONSUMERS == 2 and SPLITS == 1 and rounds > 1)",
            "two consumers take a block's tiles in turn"},
           {"SPLITS <= fewest_steps", "every piece of k must have terms"},
           {"SPLITS == 1 or cluster_tiles * cluster_size <= 4 * device_sms",
            "the tiles alone keep the GPU busy"},
           {"BLOCKS_PER_SM == 1 or (registers * ceil_div(BLOCKS_PER_SM * (4 * CONSUMERS + 2), 4) <= 512 and "
            "cluster_tiles * cluster_size > (BLOCKS_PER_SM - 1) * device_sms)",
            "an SM must have the registers for so many blocks, and the problem must have the tiles"},
           {"most_stages >= 3", "three stages must fit in shared memory"},
           {"STAGES == 16 or STAGES < most_stages", "16 stands for as many as fit"}},
      .valid_when = {{"alignment >= 16", "TMA needs it"}, plugin::hopper::numbered_in_32_bits()},
  };
  for (const WgmmaChoice& start : ranking.best({.most = 16, .most_slowdown = 1.5, .leaders = 4})) {
    // Memory is fastest with few bytes in flight for each SM.
    const std::int64_t enough =
        1 + ceil_div(40 << 10, start.blocks_per_sm * run_bytes(p, start.columns(), start.terms));
    const std::int64_t depth = up_to_covering(stages, enough).back();
    const bool is_shallow =
        reads_b_once && depth < start.stages(p, p.gpu.shared_per_block, start.blocks_per_sm);
    family.start.push_back({{"BLOCK_M", start.rows},
                            {"SLABS", start.slabs},
                            {"CONSUMERS", start.consumers},
                            {"PING_PONG", start.ping_pong != 0},
                            {"CLUSTER_N", start.cluster_n},
                            {"SPLITS", start.splits},
                            {"BLOCK_K", start.terms},
                            {"BATCH", start.batch},
                            {"BLOCKS_PER_SM", start.blocks_per_sm},
                            {"STAGES", is_shallow ? depth : 16},
                            {"PREFETCH", reads_b_once ? 2 : 0},
                            {"EVICT_B", reads_b_once}});
  }
  plugin::hopper::add_layout(family, "ring_stages" * t.stage_bytes(p), t.layout());
  add_packing(family, p);
  family.scratch.push_back(
      {.name = "a_map",
       .tensor_map = TensorMap{
           .buffer = gathers_a(p) ? "a_copy" : "a", .box = {1, "BLOCK_M // CLUSTER_N", 64}, .swizzle = 128}});
  family.launches.push_back(
      {.entry = "quantised_wgmma",
       .grid = {"cluster_size * (cluster_tiles if SPLITS > 1 else ceil_div(cluster_tiles, rounds))"},
       .shared_memory = "shared_bytes",
       .args = {"m", "a_map", "order", "packed", p.epilogue.argument(), "c"},
       .cluster = {"cluster_size"},
       .overlap = p.overlap || gathers_a(p)});
  return family;
}

}  // namespace tilesmith::plugin::gemm::quantised
