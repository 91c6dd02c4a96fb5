#include <fmt/format.h>

#include "plugins/conv2d/register_tiles.hpp"

namespace tilesmith::plugin::conv2d {
namespace depthwise {
namespace {

using namespace register_tiles;

constexpr std::int64_t max_loop_terms = 1600;

/// How a strip follows one axis: its outputs are `spacing` apart, and their windows `shift` taps.
struct Axis {
  std::int64_t outputs, spacing, shift;

  Axis(const Window& filter, std::int64_t length)
      : outputs(length),
        spacing(std::min(filter.dilation / std::gcd(filter.stride, filter.dilation), length)),
        shift(filter.stride / std::gcd(filter.stride, filter.dilation)) {}

  Sizes lengths(const Sizes& limits) const { return even_pieces(ceil_div(outputs, spacing), limits); }
  std::int64_t strips(std::int64_t length) const { return spacing * ceil_div(outputs, spacing * length); }
};

struct Choices {
  Axis y, x;
  Sizes thread_h, thread_w, thread_f, depth;
};

struct Strip {
  std::int64_t thread_h, thread_w, thread_f, depth;
};

Choices choices_for(const Problem& p) {
  const Axis y(p.filter_y, p.out_height()), x(p.filter_x, p.out_width());
  Sizes filters = {1, 2, 4, 8};
  // A thread's filters are whole groups, or lie in one.
  std::erase_if(filters, [&](std::int64_t count) {
    return count > widest_packet(p.dtype, p.filters) ||
           (count % p.group_filters() != 0 && p.group_filters() % count != 0);
  });
  return {.y = y,
          .x = x,
          .thread_h = y.lengths({1, 2, 4, 7, 10, 14, 20, 28, 56}),
          .thread_w = x.lengths({1, 2, 3, 4, 5, 7, 8}),
          .thread_f = filters,
          .depth = {1, 2, 3, 4}};
}

/// Ranks a strip by the clocks of the busiest SM, unless it is outside the space.
void offer(Ranking<Table>& ranking, const Problem& p, const Choices& choices, const Strip& s) {
  const std::int64_t taps = p.sum_length(), lag = (p.filter_y.size - 1) / choices.y.shift;
  const std::int64_t rows = std::min(choices.y.shift, p.filter_y.size),
                     columns = (s.thread_w - 1) * choices.x.shift + p.filter_x.size;
  const std::int64_t channels = ceil_div(s.thread_f, p.group_filters()), steps = s.thread_h + lag;
  const std::int64_t registers = s.thread_f * (taps + s.thread_w * lag) + channels * columns +
                                 s.depth * rows * columns * ceil_div(channels * size_of(p.dtype), 4) + 18;
  const std::int64_t tiles =
      p.batch * (p.filters / s.thread_f) * choices.y.strips(s.thread_h) * choices.x.strips(s.thread_w);
  const std::int64_t turns = p.gpu.waves(ceil_div(tiles, threads));
  const std::int64_t min_blocks = min_blocks_for(registers, turns);
  if (min_blocks == 0 || s.depth > steps || s.depth * s.thread_w * s.thread_f * taps > max_loop_terms ||
      tiles >= 1LL << 31)
    return;

  const std::int64_t loads = ((s.thread_h - 1) * rows + p.filter_y.size) * columns;
  const std::int64_t load_work = 1 + (size_of(p.dtype) == 2 ? channels : 0),
                     output_work = taps + (p.activation == Activation::none ? 1 : 3);
  const double work = real(s.thread_h * s.thread_w * (s.thread_f * output_work + 1) + loads * load_work +
                           12 * steps + taps + 80);
  const double resident = real(std::min(turns, min_blocks));
  const double waits = real(ceil_div(turns, min_blocks) * (1800 + 650 * ceil_div(steps, s.depth)));
  // Few warps or narrow loads leave gaps in the memory's queues, which a depth of two fills best.
  const double gaps =
      1 + 0.3 / resident + (s.depth == 2 ? 0 : 0.04) + 0.15 / real(s.thread_f * size_of(p.dtype));
  const double traffic = p.gpu.memory_clocks_by_loads(p.data_bytes()) * gaps;
  ranking.add({{"THREAD_H", s.thread_h},
               {"THREAD_W", s.thread_w},
               {"THREAD_F", s.thread_f},
               {"DEPTH", s.depth},
               {"MIN_BLOCKS", min_blocks}},
              blended({real(turns) * work * (1 + 0.3 / resident), waits, traffic}) + 0.2 * work,
              {s.thread_w, s.thread_f});
}

std::vector<Table> start_candidates(const Problem& p, const Choices& choices) {
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, choices, {values...}); }, choices.thread_h,
                       choices.thread_w, choices.thread_f, choices.depth);
  return ranking.best({.most = 6});
}

}  // namespace
}  // namespace depthwise

std::optional<Family> depthwise_family(const Problem& p) {
  if (!p.nhwc || !p.x_nhwc || p.group_channels() > 1 || p.pooled() || !p.has_small_windows())
    return std::nullopt;
  const depthwise::Choices choices = depthwise::choices_for(p);
  std::vector<Table> starts = depthwise::start_candidates(p, choices);
  if (starts.empty()) return std::nullopt;

  return Family{
      .name = "depthwise",
      .params = {param("THREAD_H", choices.thread_h), param("THREAD_W", choices.thread_w),
                 param("THREAD_F", choices.thread_f), param("DEPTH", choices.depth),
                 param("MIN_BLOCKS", register_tiles::block_counts())},
      .let = {{"lag", "(filter_h - 1) // shift_h"},
              {"columns", "(THREAD_W - 1) * shift_w + filter_w"},
              {"thread_channels", "ceil_div(THREAD_F, filters // groups)"},
              {"step_words",
               fmt::format("min(shift_h, filter_h) * columns * ceil_div(thread_channels * {}, 4)",
                           size_of(p.dtype))},
              {"registers",
               "THREAD_F * (filter_h * filter_w + THREAD_W * lag) + thread_channels * columns + DEPTH * "
               "step_words + 18"},
              {"tiles", "batch * (filters // THREAD_F) * strips_down * strips_across"},
              {"blocks", "ceil_div(tiles, threads)"}},
      .macros = {{"threads", register_tiles::threads},
                 {"spacing_h", choices.y.spacing},
                 {"spacing_w", choices.x.spacing},
                 {"shift_h", choices.y.shift},
                 {"shift_w", choices.x.shift},
                 {"strips_down", "spacing_h * ceil_div(out_h, spacing_h * THREAD_H)"},
                 {"strips_across", "spacing_w * ceil_div(out_w, spacing_w * THREAD_W)"},
                 {"zeros_start", "ceil_div(filters * filter_h * filter_w, 4) * 4"},
                 {"packed_size", "zeros_start + ((columns - 1) * dilation_w + 1) * channels"}},
      .constraints = {{"DEPTH <= THREAD_H + lag", "a strip has no more steps to load"},
                      {fmt::format("DEPTH * THREAD_W * THREAD_F * filter_h * filter_w <= {}",
                                   depthwise::max_loop_terms),
                       "DEPTH steps are unrolled, and must fit the instruction cache"},
                      register_tiles::register_rule()},
      .valid_when = register_tiles::validity(),
      .start = std::move(starts),
      .scratch = {{.name = "packed", .type = "f32", .shape = {"packed_size"}, .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_taps", "packed_size", {"w", "packed"})},
      .launches = {{.entry = "conv2d_depthwise",
                    .args = {"batch", "x", "packed", p.epilogue.argument(), "y"},
                    .overlap = overlap_if(p.overlap)}},
  };
}

}  // namespace tilesmith::plugin::conv2d
