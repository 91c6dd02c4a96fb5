#include "plugins/conv2d/patch/starts.hpp"

#include <set>

namespace tilesmith::plugin::conv2d::patch {
namespace {

/// A patch's shape, and the product that it makes.
struct Shape {
  std::int64_t patch_h, patch_w, tile_f;
  std::int64_t step_lines, patch_lines, step_elements, run_elements;
  std::int64_t line_columns, columns, steps;
};

struct Estimate {
  Shape shape;
  std::int64_t band_w, team_warps, teams, passes, products;
  double cycles;
};

std::optional<Shape> shape_of(const Problem& p, std::int64_t patch_h, std::int64_t patch_w,
                              std::int64_t tile_f) {
  const std::int64_t line_runs = p.nhwc ? 1 : p.channels, run_channels = p.channels / line_runs;
  Shape s = {.patch_h = patch_h,
             .patch_w = patch_w,
             .tile_f = tile_f,
             .step_lines = patch_h * p.pool_y.stride * p.filter_y.stride,
             .patch_lines = p.filter_y.reach(p.pool_y.reach(patch_h)),
             .step_elements = patch_w * p.pool_x.stride * p.filter_x.stride * run_channels,
             .run_elements = p.filter_x.reach(p.pool_x.reach(patch_w)) * run_channels,
             .line_columns = round_up(patch_w * tile_f, 8)};
  s.columns = patch_h * p.pool_y.size * p.pool_x.size * s.line_columns;
  s.steps = ceil_div(
      s.patch_lines * line_runs * ceil_div(s.run_elements + p.filter_x.pad_before * run_channels % 2, 2), 8);
  if (s.step_elements % 2 != 0 || s.columns > 256 || s.steps > max_steps ||
      (p.nhwc && tile_f < p.filters && patch_w > 1))
    return std::nullopt;
  return s;
}

/// With as many teams as fit, up to 20 warps, or nothing if not even one does.
std::optional<Estimate> estimate(const Problem& p, const Shape& s, std::int64_t band_w,
                                 std::int64_t team_warps, std::int64_t passes, Instruction instruction) {
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const std::int64_t patch_rows = ceil_div(p.out_height(), s.patch_h),
                     across = ceil_div(p.out_width(), s.patch_w);
  const std::int64_t image_patches = patch_rows * round_up(across, band_w),
                     tile_patches = 16 * team_warps * passes;
  const std::int64_t filter_tiles = ceil_div(p.filters, s.tile_f);
  const std::int64_t tiles = ceil_div(p.batch * image_patches, tile_patches);
  if (ceil_div(across, ceil_div(across, band_w)) != band_w || tiles * tile_patches >= 1 << 30)
    return std::nullopt;

  const std::int64_t rows = ceil_div(tile_patches - 1, band_w),
                     halo = std::max<std::int64_t>(s.patch_lines - s.step_lines, 0);
  const std::int64_t lines = rows * s.step_lines + s.patch_lines + ceil_div(rows, patch_rows) * halo;
  const std::int64_t line_runs = p.nhwc ? 1 : p.channels;
  const std::int64_t line_elements = (band_w - 1) * s.step_elements + s.run_elements + 16;
  const std::int64_t gaps = s.step_elements % 16 == 0 ? 8 * ceil_div(line_elements, s.step_elements) : 0;
  const std::int64_t team_bytes = 4 * lines * line_runs * (line_elements + gaps + (p.nhwc ? 64 : 48)) +
                                  team_warps * 16 * (s.line_columns + 8) * size_of(p.out_dtype);
  const std::int64_t room =
      (instruction == Instruction::wgmma ? 226 << 10 : 98 << 10) - 128 * s.columns * ceil_div(s.steps, 4);
  const std::int64_t registers =
      round_up(s.columns / 2 + 4 * ceil_div(s.steps, ceil_div(s.steps, max_burst)) + 36, 8);
  const std::int64_t teams = std::min({room / team_bytes, 512 / registers * 4 / team_warps, 24 / team_warps});
  if (teams < 1) return std::nullopt;

  // For one strip: the packets that a lane copies in and out, and the cycles of each unit that could bind.
  const double lines_read =
      real(tile_patches) / real(band_w) * (real(s.step_lines) + real(halo) / real(patch_rows)) +
      real(s.patch_lines);
  const double copies = lines_read * real(line_runs * line_elements) /
                        real(widest_packet(p.dtype, p.width * p.channels / line_runs) * 2 * tile_patches);
  const std::int64_t vector =
      widest_packet(p.out_dtype, p.nhwc ? std::gcd(s.patch_w * s.tile_f, p.out_width() * p.filters)
                                        : std::gcd(s.patch_w, p.out_width()));
  const double moves = real(s.patch_h * ceil_div(s.patch_w * s.tile_f / vector, 2));
  const double output_bytes = real(16 * s.patch_h * s.line_columns * size_of(p.out_dtype));
  const double weight_reads = real(s.steps * s.columns) / (instruction == Instruction::wgmma ? 16 : 4);
  const double tensor = real(s.steps * std::max<std::int64_t>(s.columns, 32)) / 8;
  const double shared = weight_reads + 5 * real(s.steps) + 4 * output_bytes / 128 + 3 * moves + 6 * copies;
  const double issue =
      (60 + 60 / real(passes) + 5 * real(s.steps) + 0.6 * real(s.columns) + 12 * moves + 14 * copies) / 4;

  const double strip = std::max({tensor, shared, issue}) + 0.2 * (tensor + shared + issue);
  const std::int64_t rounds = ceil_div(tiles * filter_tiles, typical_sms),
                     busy_warps = std::min(teams, rounds) * team_warps;
  return Estimate{s,
                  band_w,
                  team_warps,
                  teams,
                  passes,
                  image_patches * filter_tiles * s.columns * s.steps,
                  (real(rounds) + 0.5) * real(team_warps * passes) * strip *
                      (1 + 6 / real(busy_warps) + 0.2 / real(teams))};
}

std::vector<Shape> shapes_of(const Problem& p, const Options& options) {
  std::vector<Shape> shapes;
  for (const auto patch_h : options.patch_h) {
    for (const auto patch_w : options.patch_w) {
      for (const auto tile_f : options.tile_f) {
        if (const auto shape = shape_of(p, patch_h, patch_w, tile_f)) shapes.push_back(*shape);
      }
    }
  }
  return shapes;
}

}  // namespace

Starts choose_starts(const Problem& p, const Options& options, Instruction instruction) {
  std::vector<Estimate> estimates;
  for (const Shape& shape : shapes_of(p, options)) {
    for (const auto band_w : options.band_w) {
      for (const auto& [team_warps, passes] : {std::pair{4, 1}, {4, 2}, {4, 4}, {8, 1}, {8, 2}}) {
        if (const auto found = estimate(p, shape, band_w, team_warps, passes, instruction))
          estimates.push_back(*found);
      }
    }
  }
  std::ranges::stable_sort(estimates, {}, &Estimate::cycles);

  // The best for each of a few shapes.
  Starts starts;
  std::set<Sizes> seen;
  for (const Estimate& e : estimates) {
    if (starts.candidates.size() == 5 || e.cycles > 1.5 * estimates.front().cycles) break;
    if (!seen.insert({e.shape.patch_h, e.shape.patch_w, e.shape.tile_f}).second) continue;
    starts.most_products = std::max(starts.most_products, e.products);
    starts.candidates.push_back(
        {{"PATCH_H", e.shape.patch_h},
         {"PATCH_W", e.shape.patch_w},
         {"TILE_F", e.shape.tile_f},
         {"BAND_W", e.band_w},
         {"TRIM", e.shape.patch_h * p.pool_y.size > 1 && e.shape.steps >= 2 * least_trimmed_steps},
         {"TEAM_WARPS", e.team_warps},
         {"TEAMS", e.teams},
         {"PASSES", e.passes},
         {"STAGES", 2}});
  }
  return starts;
}

}  // namespace tilesmith::plugin::conv2d::patch
