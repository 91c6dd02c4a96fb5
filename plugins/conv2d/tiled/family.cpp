#include <fmt/format.h>

#include <cmath>

#include "plugins/common/layer.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

constexpr std::int64_t max_tiled_threads = 512, max_thread_sums = 128, max_unrolled_terms = 1600;

/// The values of each parameter. They come from the problem, since powers of two would leave lanes idle.
struct TiledChoices {
  Sizes tile_h, tile_w, tile_f, tile_g, tile_c, thread_w, thread_f;
};

struct Tiling {
  std::int64_t tile_h, tile_w, tile_f, tile_g, tile_c, thread_w, thread_f;
};

struct Estimate {
  Tiling tiling;
  std::int64_t workers;
  double lane_use;
};

/// For each limit, the largest divisor of `extent` within it.
Sizes even_divisors(std::int64_t extent, const Sizes& limits) {
  Sizes sizes;
  for (auto size : limits) {
    while (extent % size != 0) --size;
    sizes.push_back(size);
  }
  return sorted_unique(sizes);
}

TiledChoices tiled_choices(const Problem& p) {
  TiledChoices choices = {
      .tile_h = even_pieces(p.out_height(), {1, 2, 4, 6, 8, 10, 12, 16, 24, 36}),
      .tile_w = even_pieces(p.out_width(), {48, 128}),
      .tile_f = even_pieces(p.group_filters(), {8, 16, 32, 64}),
      .tile_g = even_divisors(p.groups, p.group_filters() <= 16 ? Sizes{1, 4, 8, 16, 32} : Sizes{1}),
      .tile_c = even_divisors(p.group_channels(), {2, 4, 8, 16}),
  };
  for (const auto tile_w : choices.tile_w) {
    append(choices.thread_w, even_pieces(p.pool_x.reach(tile_w), {4, 6, 8, 12, 16, 32}));
  }
  choices.thread_w = sorted_unique(choices.thread_w);
  choices.thread_f = up_to_covering({1, 2, 4, 6, 8, 12, 16}, choices.tile_f.back());
  // With filters to spare, so few in a thread would leave it waiting on shared memory.
  if (p.group_filters() >= 8)
    std::erase_if(choices.thread_f, [](std::int64_t filters) { return filters < 4; });
  return choices;
}

/// Ranks a tiling by the instructions that the busiest SM issues, unless it is a poor start.
void offer_tiling(Ranking<Estimate>& ranking, const Problem& p, const Tiling& t) {
  const std::int64_t sums_h = p.pool_y.reach(t.tile_h), sums_w = p.pool_x.reach(t.tile_w);
  if (sums_h > max_tiled_threads || sums_w > 4096) return;
  const std::int64_t row_runs = ceil_div(sums_w, t.thread_w), filter_threads = ceil_div(t.tile_f, t.thread_f);
  const std::int64_t workers = sums_h * row_runs * filter_threads * t.tile_g, warps = ceil_div(workers, 32);
  const std::int64_t thread_sums = t.thread_w * t.thread_f;
  const std::int64_t window = std::min(p.filter_x.reach(t.thread_w), t.thread_w * p.filter_x.size);
  const std::int64_t registers = thread_sums + std::min<std::int64_t>(window, 24) + 2 * t.thread_f + 20;
  const std::int64_t blocks_by_registers = resident_warps(registers) / warps;
  if (workers > max_tiled_threads || thread_sums > max_thread_sums || blocks_by_registers == 0 ||
      thread_sums * p.filter_x.size > max_unrolled_terms || (t.tile_g > 1 && t.tile_f != p.group_filters()))
    return;

  const double patch_h = real(p.filter_y.reach(sums_h)),
               patch_w = real(p.filter_x.reach(row_runs * t.thread_w));
  const double weights = real(p.filter_y.size * p.filter_x.size * filter_threads * t.thread_f);
  const double staged = real(t.tile_g * t.tile_f * sums_h * sums_w);
  const double pitch = patch_w + (row_runs > 1 ? 31 : 1);
  const double bytes = 4 * std::max(staged, real(t.tile_g * t.tile_c) * (weights + patch_h * pitch + 1));
  if (bytes > real(p.gpu.shared_up_to(96 << 10))) return;

  // A read of shared memory takes about as long as two multiply-adds.
  const double filter_row = real(p.filter_x.size * (thread_sums + 3 * ceil_div(t.thread_f, 4)) + 2 * window);
  const double barriers = 150 * real(p.group_channels() / t.tile_c + 1);
  const double compute = real(warps) * (real(p.group_channels() * p.filter_y.size) * filter_row + barriers);
  const double scatter = p.x_nhwc && t.tile_g * t.tile_c < std::min<std::int64_t>(p.channels, 8) ? 3 : 1;
  const double moves =
      real(t.tile_g * p.group_channels()) * (20 * scatter * patch_h * patch_w + 2 * weights) + 8 * staged;

  const std::int64_t tiles = ceil_div(p.out_height(), t.tile_h) * ceil_div(p.out_width(), t.tile_w) *
                             ceil_div(p.group_filters(), t.tile_f) * (p.groups / t.tile_g);
  if (p.batch * tiles >= std::int64_t{1} << 31) return;
  const double turns = real(p.gpu.waves(p.batch * tiles));
  const double blocks_by_bytes = std::max(1.0, std::floor(real(p.gpu.shared_per_sm - 4096) / bytes));
  const double resident = std::min({turns, blocks_by_bytes, real(blocks_by_registers)});
  const double stalls = 1 + 0.3 / resident + 2 / (resident * real(warps));
  const double lane_use = real(sums_h * sums_w * t.tile_f * t.tile_g) / real(32 * warps * thread_sums);
  ranking.add({t, workers, lane_use}, issue_clocks(turns * (compute + moves / 32) * stalls),
              {t.thread_w, t.thread_f});
}

}  // namespace

std::optional<Family> tiled_family(const Problem& p) {
  // Larger windows have no patch that fits in shared memory.
  if (!p.has_small_windows()) return std::nullopt;
  const TiledChoices choices = tiled_choices(p);
  Ranking<Estimate> ranking;
  for_each_combination([&](auto... values) { offer_tiling(ranking, p, {values...}); }, choices.tile_h,
                       choices.tile_w, choices.tile_f, choices.tile_g, choices.tile_c, choices.thread_w,
                       choices.thread_f);
  const std::vector<Estimate> starts = ranking.best({.most = 6});
  if (starts.empty()) return std::nullopt;

  Family family = {
      .name = "tiled",
      .params = {param("TILE_H", choices.tile_h), param("TILE_W", choices.tile_w),
                 param("TILE_F", choices.tile_f), param("TILE_G", choices.tile_g),
                 param("TILE_C", choices.tile_c), param("THREAD_W", choices.thread_w),
                 param("THREAD_F", choices.thread_f)},
      .let =
          {
              {"row_runs", "ceil_div(sums_w, THREAD_W)"},
              {"filter_threads", "ceil_div(TILE_F, THREAD_F)"},
              {"filter_tiles", "ceil_div(filters // groups, TILE_F)"},
              {"workers", "sums_h * row_runs * filter_threads * TILE_G"},
              {"thread_sums", "THREAD_W * THREAD_F"},
              {"lane_use", "sums_h * sums_w * TILE_F * TILE_G / (threads * thread_sums)"},
              {"run_inputs",
               "min((THREAD_W - 1) * stride_w + (filter_w - 1) * dilation_w + 1, THREAD_W * filter_w)"},
              {"register_estimate", "ceil_div(thread_sums + min(run_inputs, 24) + 2 * THREAD_F + 20, 8) * 8"},
              // Each quarter of an SM has 512 registers for each lane, and holds whole warps.
              {"blocks_by_registers", "4 * (512 // register_estimate) // (threads // 32)"},
              {"channel_weights", "filter_h * filter_w * filter_threads * THREAD_F"},
              {"packed_size", "channels * filter_tiles * channel_weights"},
              {"blocks",
               "batch * ceil_div(out_h, TILE_H) * ceil_div(out_w, TILE_W) * filter_tiles * (groups // "
               "TILE_G)"},
          },
      .macros =
          {
              {"sums_h", "(TILE_H - 1) * pool_stride_h + pool_h"},
              {"sums_w", "(TILE_W - 1) * pool_stride_w + pool_w"},
              {"patch_h", "(sums_h - 1) * stride_h + (filter_h - 1) * dilation_h + 1"},
              {"patch_w", "(row_runs * THREAD_W - 1) * stride_w + (filter_w - 1) * dilation_w + 1"},
              // The pitch keeps the runs evenly spaced over the banks, from one row into the next.
              {"patch_pitch",
               "patch_w // 2 * 2 + 1 if row_runs == 1 else patch_w + (row_runs * THREAD_W - patch_w) % 32"},
              {"patch_plane", "patch_h * patch_pitch // 2 * 2 + 1"},
              {"threads", "ceil_div(workers, 32) * 32"},
              {"shared_bytes",
               "4 * TILE_G * max(TILE_C * (channel_weights + patch_plane), TILE_F * sums_h * sums_w)"},
              {"min_blocks",
               "max(1, min(blocks_by_registers, 1024 // threads, 16, device_shared_memory "
               "// shared_bytes))"},
          },
      .constraints =
          {
              {"device_arch >= 80", "it needs cp.async"},
              {"TILE_G == 1 or TILE_F == filters // groups",
               "a tile of several groups takes all their filters"},
              {fmt::format("threads <= {}", max_tiled_threads),
               "a larger block has its SM to itself, and idles at barriers"},
              {fmt::format("thread_sums <= {} and blocks_by_registers > 0", max_thread_sums),
               "a thread's sums must fit in its registers"},
              {fmt::format("thread_sums * filter_w <= {}", max_unrolled_terms),
               "a filter row is unrolled, and must fit the instruction cache"},
              {"shared_bytes <= device_shared_memory",
               "the patch and weights, and then the sums, must fit in shared memory"},
          },
      .valid_when = tiled_validity("blocks"),
      .scratch = {{.name = "packed", .type = "f32", .shape = {"packed_size"}, .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_weights", "packed_size", {"w", "packed"})},
      .launches = {{.entry = "conv2d_tiled",
                    .shared_memory = "shared_bytes",
                    .args = {"x", "packed", p.epilogue.argument(), "y"},
                    .overlap = overlap_if(p.overlap)}},
  };

  std::int64_t fewest_workers = 64;
  double least_lane_use = 0.7;
  for (const auto& [t, workers, lane_use] : starts) {
    family.start.push_back({{"TILE_H", t.tile_h},
                            {"TILE_W", t.tile_w},
                            {"TILE_F", t.tile_f},
                            {"TILE_G", t.tile_g},
                            {"TILE_C", t.tile_c},
                            {"THREAD_W", t.thread_w},
                            {"THREAD_F", t.thread_f}});
    fewest_workers = std::min(fewest_workers, workers);
    least_lane_use = std::min(least_lane_use, std::floor(lane_use * 99) / 100);
  }
  append(family.constraints,
         {{fmt::format("workers >= {}", fewest_workers), "a smaller block reuses too little of its patch"},
          {fmt::format("lane_use >= {:.2f}", least_lane_use),
           "too many lanes would sum what lies outside the tile"}});
  return family;
}

}  // namespace tilesmith::plugin::conv2d
