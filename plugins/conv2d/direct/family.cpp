#include <fmt/format.h>

#include "plugins/conv2d/register_tiles.hpp"

namespace tilesmith::plugin::conv2d {
namespace direct {
namespace {

using namespace register_tiles;

constexpr std::int64_t max_step_terms = 1600, max_window = 512;

struct Choices {
  Sizes thread_h, thread_w, thread_f, step_h, step_w, warps_f;
};

struct Tiling {
  std::int64_t thread_h, thread_w, thread_f, step_h, step_w, warps_f;
};

std::int64_t filter_tiles(const Problem& p, std::int64_t thread_f) {
  return p.groups * ceil_div(p.group_filters(), thread_f);
}

Choices choices_for(const Problem& p) {
  Choices choices = {.thread_h = even_pieces(p.out_height(), {1, 2, 3, 4, 7, 10, 16, 32}),
                     .thread_w = up_to_covering({1, 2, 4}, p.out_width()),
                     .thread_f = up_to_covering({1, 2, 4, 8, 12, 16}, p.group_filters()),
                     .step_h = sorted_unique({1, p.filter_y.size}),
                     .step_w = sorted_unique({1, p.filter_x.size})};
  // With fewer than four, weights do not come in whole packets.
  if (p.group_filters() >= 8) std::erase_if(choices.thread_f, [](std::int64_t count) { return count < 4; });
  choices.warps_f = up_to_covering({1, 2, 4}, filter_tiles(p, choices.thread_f.front()));
  return choices;
}

/// Ranks a tiling by the clocks of the busiest SM, unless it is outside the space.
void offer(Ranking<Table>& ranking, const Problem& p, const Tiling& t) {
  const std::int64_t sums_h = p.pool_y.reach(t.thread_h), sums_w = p.pool_x.reach(t.thread_w);
  const std::int64_t window_h = (sums_h - 1) * p.filter_y.stride + (t.step_h - 1) * p.filter_y.dilation + 1,
                     window_w = (sums_w - 1) * p.filter_x.stride + (t.step_w - 1) * p.filter_x.dilation + 1;
  if (window_h * window_w > max_window || (t.step_h < p.filter_y.size && t.step_w < p.filter_x.size) ||
      filter_tiles(p, t.thread_f) % t.warps_f != 0)
    return;
  const std::int64_t sums = sums_h * sums_w * t.thread_f, taps = t.step_h * t.step_w;
  const std::int64_t steps = p.sum_length() / taps, terms = sums * taps;
  const std::int64_t inputs = std::min(window_h, sums_h * t.step_h) * std::min(window_w, sums_w * t.step_w);
  const std::int64_t tiles =
      p.batch * ceil_div(p.out_height(), t.thread_h) * ceil_div(p.out_width(), t.thread_w);
  const std::int64_t blocks =
      ceil_div(tiles * t.warps_f, threads) * (filter_tiles(p, t.thread_f) / t.warps_f);
  const std::int64_t turns = p.gpu.waves(blocks);
  const std::int64_t shared_bytes = 4 * t.warps_f * round_up(p.sum_length() * t.thread_f, 4);
  // A third of an SM's shared memory and L1 is left to the inputs.
  const std::int64_t min_blocks = min_blocks_for(sums + (steps > 1 ? 2 * inputs + 20 : inputs + 12), turns,
                                                 2 * p.gpu.shared_per_sm / 3 / shared_bytes);
  if (terms > max_step_terms || min_blocks == 0 || std::max(tiles, blocks) >= 1LL << 31) return;

  const std::int64_t stores = t.thread_w / std::gcd(widest_packet(p.out_dtype, t.thread_w), p.out_width());
  // Single columns come in narrow loads, which touch more lines the further apart the lanes are.
  const std::int64_t load_work = t.step_w < p.filter_x.size ? sums_w * p.filter_x.stride : 1;
  const std::int64_t step_work = terms + 2 * taps * ceil_div(t.thread_f, 4) + inputs * load_work + 10;
  const double work = real(steps * step_work + 2 * sums + t.thread_h * t.thread_f * stores + 150);
  const double resident = real(std::min(turns, min_blocks));
  // A long loop is slow to fetch, and a few warps do not cover each other's stalls.
  const double stalls = (terms > 900 && steps > 1 ? 1.1 : 1) + 0.15 / resident;
  const double waits = real(ceil_div(turns, min_blocks) * (2500 + 300 * steps));
  // Narrow stores write their sectors in parts. Warps with the same filters share no inputs.
  const double scatter = real(stores) * (t.thread_w == 1 && p.out_width() % 2 == 0 ? 1.15 : 1);
  const double traffic = p.gpu.memory_clocks_by_loads(p.data_bytes()) * scatter * (1 + 0.6 / resident) *
                         (1 + 0.02 * real(filter_tiles(p, t.thread_f) / p.groups) / real(t.warps_f));
  ranking.add({{"THREAD_H", t.thread_h},
               {"THREAD_W", t.thread_w},
               {"THREAD_F", t.thread_f},
               {"STEP_H", t.step_h},
               {"STEP_W", t.step_w},
               {"WARPS_F", t.warps_f},
               {"MIN_BLOCKS", min_blocks}},
              blended({real(turns) * work * stalls, traffic, waits}) + 2 * real(terms),
              {t.thread_h, t.thread_w, t.thread_f});
}

std::vector<Table> start_candidates(const Problem& p, const Choices& choices) {
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, {values...}); }, choices.thread_h,
                       choices.thread_w, choices.thread_f, choices.step_h, choices.step_w, choices.warps_f);
  const bool suits_tensor_cores =
      p.dtype != DType::f32 && std::min(p.group_channels(), p.group_filters()) >= 16;
  return ranking.best({.most = suits_tensor_cores ? 2U : 6U});
}

}  // namespace
}  // namespace direct

std::optional<Family> direct_family(const Problem& p) {
  if (p.nhwc || p.x_nhwc || !p.has_small_windows() || p.pool_y.pad_before > 0 || p.pool_x.pad_before > 0) {
    return std::nullopt;
  }
  const direct::Choices choices = direct::choices_for(p);
  std::vector<Table> starts = direct::start_candidates(p, choices);
  if (starts.empty()) return std::nullopt;

  return Family{
      .name = "direct",
      .params = {param("THREAD_H", choices.thread_h), param("THREAD_W", choices.thread_w),
                 param("THREAD_F", choices.thread_f), param("STEP_H", choices.step_h),
                 param("STEP_W", choices.step_w), param("WARPS_F", choices.warps_f),
                 param("MIN_BLOCKS", register_tiles::block_counts())},
      .let = {{"filter_tiles", "groups * ceil_div(filters // groups, THREAD_F)"},
              {"tile_weights", "ceil_div(channels // groups * filter_h * filter_w * THREAD_F, 4) * 4"},
              {"shared_bytes", "4 * WARPS_F * tile_weights"},
              {"steps", "channels // groups * filter_h * filter_w // (STEP_H * STEP_W)"},
              {"sums", "sums_h * sums_w * THREAD_F"},
              {"inputs", "min(window_h, sums_h * STEP_H) * min(window_w, sums_w * STEP_W)"},
              {"registers", "sums + (2 * inputs + 20 if steps > 1 else inputs + 12)"},
              {"tiles", "batch * ceil_div(out_h, THREAD_H) * ceil_div(out_w, THREAD_W)"},
              {"blocks", "ceil_div(tiles * WARPS_F, threads) * (filter_tiles // WARPS_F)"}},
      .macros = {{"threads", register_tiles::threads},
                 {"sums_h", "(THREAD_H - 1) * pool_stride_h + pool_h"},
                 {"sums_w", "(THREAD_W - 1) * pool_stride_w + pool_w"},
                 {"window_h", "(sums_h - 1) * stride_h + (STEP_H - 1) * dilation_h + 1"},
                 {"window_w", "(sums_w - 1) * stride_w + (STEP_W - 1) * dilation_w + 1"},
                 {"wave_threads", "device_sms * MIN_BLOCKS * threads"}},
      .constraints = {{"device_arch >= 80", "it needs cp.async"},
                      {"filter_tiles % WARPS_F == 0", "every warp needs filters"},
                      {"STEP_H == filter_h or STEP_W == filter_w", "a step of one tap reuses no input"},
                      {fmt::format("window_h * window_w <= {} and sums * STEP_H * STEP_W <= {}",
                                   direct::max_window, direct::max_step_terms),
                       "a step is unrolled, and must fit the instruction cache"},
                      register_tiles::register_rule(),
                      {"MIN_BLOCKS * shared_bytes <= device_shared_memory",
                       "the weights of an SM's blocks must fit in shared memory"}},
      .valid_when = register_tiles::validity(),
      .start = std::move(starts),
      .scratch =
          {{.name = "packed", .type = "f32", .shape = {"filter_tiles * tile_weights"}, .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_steps", "filter_tiles * tile_weights", {"w", "packed"})},
      .launches = {{.entry = "conv2d_direct",
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x", "packed", p.epilogue.argument(), "y"},
                    .overlap = overlap_if(p.overlap)}},
  };
}

}  // namespace tilesmith::plugin::conv2d
