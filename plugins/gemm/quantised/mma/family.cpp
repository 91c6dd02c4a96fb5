#include "plugins/common/layer.hpp"
#include "plugins/gemm/quantised/packing.hpp"

namespace tilesmith::plugin::gemm::quantised {
namespace {

template <class Number>
struct MmaTiling {
  Number rows, strips, warps_n, warps_k, terms, splits, stages, scales_sums;

  Number columns() const { return strips * warps_n * 16; }
  Number warps() const { return warps_n * warps_k; }
  Number pieces() const { return strips * warps_n * rows / 8; }
  /// Its sums, the fragments of A, each strip's codes and scales, and some to spare.
  Number registers() const { return (strips + 1) * rows / either(scales_sums, 1, 2) + strips * 6 + 24; }
  /// A team's ring, which later takes its sums, and its barriers.
  Number team_bytes(const Problem& p) const {
    return larger(stages * (rows * (terms * 2 + 16) + run_bytes(p, columns(), terms)),
                  either(warps_k * splits > 1, pieces() * 512, 0)) +
           64;
  }
  Number shared_bytes(const Problem& p) const {
    return warps_k * team_bytes(p) + ceil_div(pieces(), splits) * (splits - 1) * 512 + 16;
  }
};

using MmaChoice = MmaTiling<std::int64_t>;

/// The same rules as the constraints have.
bool is_allowed(const Problem& p, const MmaChoice& t) {
  const std::int64_t steps = ceil_div(padded_terms(p), t.terms), teams = t.warps_k * t.splits;
  const std::int64_t tiles = ceil_div(p.m, t.rows) * ceil_div(p.n, t.columns());
  return t.warps() <= 32 && (t.warps_n == 1 || t.warps_k <= 8) &&
         t.registers() <= std::min<std::int64_t>(255, 512 / ceil_div(t.warps(), 4)) &&
         (t.columns() == 16 || t.columns() < 2 * p.n) && teams <= steps &&
         (t.splits == 1 || tiles * t.splits <= 4 * p.gpu.sms) && (t.stages - 2) * teams < steps &&
         t.shared_bytes(p) <= p.gpu.shared_per_block;
}

double clocks_of(const Problem& p, const MmaChoice& t) {
  const std::int64_t blocks = ceil_div(p.m, t.rows) * ceil_div(p.n, t.columns()) * t.splits;
  const std::int64_t turns = ceil_div(padded_terms(p), t.terms * t.warps_k * t.splits);
  const std::int64_t of_sm = p.gpu.waves(blocks, t.splits);
  const std::int64_t resident =
      std::clamp<std::int64_t>(std::min(p.gpu.shared_per_sm / (t.shared_bytes(p) + 1024),
                                        resident_warps(t.registers() + 16) / t.warps()),
                               1, of_sm);
  const double run = real(run_bytes(p, t.columns(), t.terms)), bands = real(t.rows / 8);
  const double a_bytes = real(std::min(p.m, t.rows) * t.terms * 2), fragments = real(t.strips * t.terms / 16);

  // One turn of a block. A scheduler with few warps cannot hide their latencies.
  const double spans = real(t.strips * ceil_div(t.terms, longest_span(p)));
  const double unpacking = t.scales_sums != 0 ? fragments * (p.bits == 4 ? 7 : 16) + spans * (8 + 8 * bands)
                                              : fragments * (p.bits == 4 ? 14 : 19);
  const double products = (fragments + real(t.scales_sums * t.terms / 16)) * bands;
  const double of_warp = unpacking + 5.2 * products + 9 * bands * real(t.terms / 32) + 40;
  const double turn = of_warp * (real(ceil_div(resident * t.warps(), 4)) + 0.7) / real(resident);

  const double memory = p.gpu.memory_clocks_by_loads(run * real(ceil_div(p.n, t.columns())) *
                                                     real(ceil_div(padded_terms(p), t.terms)));
  const double from_l2 = real(of_sm * turns * t.warps_k) * (run + a_bytes) / 33;
  const double waiting = real(ceil_div(of_sm, resident)) * (real(turns) / real(t.stages - 1) + 1) * 650;
  // Memory serves all of a ring's first loads together, so a deep ring starts late.
  const double starting =
      0.33 * memory * std::min(1.0, real((t.stages - 1) * resident) / real(of_sm * turns));
  const double adding = t.warps_k * t.splits == 1 ? 0 : real(12 * of_sm * t.warps_k * t.pieces());
  const bool strands_sms = t.splits > 2 && t.shared_bytes(p) > p.gpu.shared_per_sm / 2;
  return blended({memory, from_l2, waiting, real(of_sm * turns) * turn}) + starting +
         0.3 * real(resident) * turn + adding + (t.splits > 1 ? 600 : 0) + (strands_sms ? 1100 : 0);
}

}  // namespace

std::optional<Family> mma_family(const Problem& p) {
  if (!suits_tensor_cores(p)) return std::nullopt;
  Sizes heights = up_to_covering({8, 16, 32, 48, 64, 96, 128}, p.m);
  std::erase_if(heights, [&](std::int64_t rows) { return 4 * rows <= heights.back(); });
  const Sizes strips = {1, 2, 3, 4, 7}, warps_n = {1, 2, 3, 4, 5, 6, 7, 8}, warps_k = {1, 2, 4, 8, 16};
  const Sizes splits = p.gpu.arch >= 90 ? Sizes{1, 2, 4, 8} : Sizes{1}, stages = {2, 3, 4, 6};

  Ranking<MmaChoice> ranking;
  for_each_combination(
      [&](auto... values) {
        const MmaChoice t{values...};
        if (is_allowed(p, t)) ranking.add(t, clocks_of(p, t), {t.rows, t.strips, t.warps_n, t.splits});
      },
      heights, strips, warps_n, warps_k, step_sizes(p), splits, stages, Sizes{0, 1});
  const bool has_bulk_copies = p.gpu.arch >= 90, reads_b_once = has_bulk_copies && p.m <= heights.back();

  const MmaTiling<Formula> t{"BLOCK_M", "STRIPS", "WARPS_N", "WARPS_K",
                             "BLOCK_K", "SPLITS", "STAGES",  "SCALE_SUMS"};
  Family family = {
      .name = "quantised_mma",
      .source = "gemm/quantised/mma/kernel.cu",
      .params = {param("BLOCK_M", heights),
                 param("STRIPS", strips),
                 {"SCALE_SUMS", {false, true}},
                 param("WARPS_N", warps_n),
                 param("WARPS_K", warps_k),
                 param("BLOCK_K", step_sizes(p)),
                 param("SPLITS", splits),
                 param("STAGES", stages),
                 {"BULK", has_bulk_copies ? std::vector<Value>{false, true} : std::vector<Value>{false}},
                 {"EVICT_B", reads_b_once ? std::vector<Value>{false, true} : std::vector<Value>{false}}},
      .let = {{"BLOCK_N", t.columns().text},
              {"registers", t.registers().text},
              {"blocks", "ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N) * SPLITS"}},
      .macros = {{"block_n", "BLOCK_N"},
                 {"threads", "32 * WARPS_N * WARPS_K"},
                 {"team_bytes", t.team_bytes(p).text},
                 {"shared_bytes", t.shared_bytes(p).text}},
      .constraints = {{"device_arch >= 80", "it needs mma.sync and cp.async"},
                      {"device_arch >= 90 or (SPLITS == 1 and not BULK)",
                       "clusters and bulk copies came with Hopper"},
                      {"BULK or not EVICT_B",
                       "ptxas 13.0 can give a cp.async with a cache hint the wrong registers"},
                      {"threads <= 1024", "a block has at most 32 warps"},
                      {"WARPS_N == 1 or WARPS_K <= 8", "each team of several warps takes a named barrier"},
                      {"registers <= min(255, 512 // ceil_div(threads, 128))",
                       "the sums and fragments must fit in registers"},
                      {"BLOCK_N == 16 or BLOCK_N < 2 * n", "most of a tile should lie within C"},
                      {"WARPS_K * SPLITS <= fewest_steps", "every team should get a step"},
                      {"SPLITS == 1 or blocks <= 4 * device_sms", "the tiles alone keep the GPU busy"},
                      {"(STAGES - 2) * WARPS_K * SPLITS < fewest_steps", "more stages would stay empty"},
                      {"shared_bytes <= device_shared_memory", "the rings must fit in shared memory"}},
      .valid_when = tiled_validity("blocks"),
  };
  for (const MmaChoice& start : ranking.best({.most = 16, .most_slowdown = 1.5, .leaders = 4})) {
    family.start.push_back({{"BLOCK_M", start.rows},
                            {"STRIPS", start.strips},
                            {"SCALE_SUMS", start.scales_sums != 0},
                            {"WARPS_N", start.warps_n},
                            {"WARPS_K", start.warps_k},
                            {"BLOCK_K", start.terms},
                            {"SPLITS", start.splits},
                            {"STAGES", start.stages},
                            {"BULK", has_bulk_copies},
                            {"EVICT_B", reads_b_once}});
  }
  add_packing(family, p);
  family.launches.push_back(
      {.entry = "quantised_mma",
       .shared_memory = "shared_bytes",
       .args = {"m", gathers_a(p) ? "a_copy" : "a", "order", "packed", p.epilogue.argument(), "c"},
       .cluster = {"SPLITS"},
       .overlap = overlap_if(p.overlap || gathers_a(p))});
  return family;
}

}  // namespace tilesmith::plugin::gemm::quantised
