#include "plugins/conv2d/patch/starts.hpp"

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
};

bool trims(const Problem& p, const Shape& s) {
  return s.patch_h * p.pool_y.size > 1 && s.steps >= 2 * least_trimmed_steps;
}

std::optional<Shape> shape_of(const Problem& p, std::int64_t patch_h, std::int64_t patch_w,
                              std::int64_t tile_f) {
  const std::int64_t line_runs = p.x_nhwc ? 1 : p.channels, run_channels = p.channels / line_runs;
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

/// What a team copies in for one tile.
struct Lines {
  std::int64_t most_runs, run_bytes;
  double usual_runs;
};

Lines lines_of(const Problem& p, const Shape& s, std::int64_t band_w, std::int64_t tile_patches) {
  const std::int64_t patch_rows = ceil_div(p.out_height(), s.patch_h),
                     rows = ceil_div(tile_patches - 1, band_w);
  const std::int64_t halo = std::max<std::int64_t>(s.patch_lines - s.step_lines, 0),
                     line_runs = p.x_nhwc ? 1 : p.channels;
  const double row_lines = real(s.step_lines) + real(halo) / real(patch_rows);
  return {
      .most_runs = line_runs * (rows * s.step_lines + s.patch_lines + ceil_div(rows, patch_rows) * halo),
      .run_bytes = 2 * ((band_w - 1) * s.step_elements + s.run_elements + 16),
      .usual_runs = real(line_runs) * (real(tile_patches) / real(band_w) * row_lines + real(s.patch_lines))};
}

/// As many as fit, up to 24 warps. Kernels on mma.sync start small.
std::int64_t most_teams(const Problem& p, const Shape& s, const Lines& lines, std::int64_t team_warps,
                        Instruction instruction) {
  const std::int64_t gaps =
      s.step_elements % 16 == 0 ? 16 * ceil_div(lines.run_bytes, 2 * s.step_elements) : 0;
  const std::int64_t team_bytes = 2 * lines.most_runs * (lines.run_bytes + gaps + (p.x_nhwc ? 128 : 96)) +
                                  team_warps * 16 * (s.line_columns + 8) * size_of(p.out_dtype);
  const std::int64_t room =
      (instruction == Instruction::wgmma ? p.gpu.shared_per_block : p.gpu.shared_up_to(99 << 10)) - 1024 -
      128 * s.columns * ceil_div(s.steps, 4);
  const std::int64_t registers = s.columns / 2 + 4 * ceil_div(s.steps, ceil_div(s.steps, max_burst)) + 36;
  return std::min({room / team_bytes, resident_warps(registers) / team_warps, 24 / team_warps});
}

/// For one strip, whose lanes each copy in `copies` packets. Tensor cores, shared memory or issue slots can
/// bind.
double strip_cycles(const Problem& p, const Shape& s, double copies, Instruction instruction) {
  const std::int64_t vector =
      widest_packet(p.out_dtype, p.nhwc ? std::gcd(s.patch_w * s.tile_f, p.out_width() * p.filters)
                                        : std::gcd(s.patch_w, p.out_width()));
  const double moves = real(s.patch_h * ceil_div(s.patch_w * s.tile_f / vector, 2));
  const double output_bytes = real(16 * s.patch_h * s.line_columns * size_of(p.out_dtype));
  const double kept = trims(p, s) ? real(p.filter_y.span()) / real(s.patch_lines) : 1;
  const double products = real(s.steps) * std::max(kept * real(s.columns), 32.0);

  const double tensor = tensor_clocks(16 * products, 32);
  const double shared = products / (instruction == Instruction::wgmma ? 16 : 4) + 5 * real(s.steps) +
                        output_bytes / 32 + 3 * moves + 6 * copies;
  const double issue =
      issue_clocks(60 + 5 * real(s.steps) + 0.6 * real(s.columns) + 12 * moves + 14 * copies);
  return overlapped({tensor, shared, issue}, 0.2);
}

void offer(Ranking<Estimate>& ranking, const Problem& p, const Shape& s, std::int64_t band_w,
           std::int64_t team_warps, std::int64_t passes, Instruction instruction) {
  const std::int64_t across = ceil_div(p.out_width(), s.patch_w), tile_patches = 16 * team_warps * passes;
  const std::int64_t image_patches = ceil_div(p.out_height(), s.patch_h) * round_up(across, band_w);
  const std::int64_t tiles = ceil_div(p.batch * image_patches, tile_patches),
                     filter_tiles = ceil_div(p.filters, s.tile_f);
  const Lines lines = lines_of(p, s, band_w, tile_patches);
  const std::int64_t teams = most_teams(p, s, lines, team_warps, instruction);
  if (teams < 1 || ceil_div(across, ceil_div(across, band_w)) != band_w || tiles * tile_patches >= 1 << 30)
    return;

  const std::int64_t packet_bytes = 2 * widest_packet(p.dtype, p.x_nhwc ? p.width * p.channels : p.width);
  const double copies = lines.usual_runs * real(lines.run_bytes) / real(packet_bytes * 2 * tile_patches);
  const std::int64_t rounds = p.gpu.waves(tiles * filter_tiles), busy_teams = std::min(teams, rounds);
  // Other warps hide a warp's waits, and other teams a team's.
  const double tile = real(team_warps * passes) * strip_cycles(p, s, copies, instruction) *
                          (1 + 6 / real(busy_teams * team_warps)) +
                      1200 / real(busy_teams);
  ranking.add({s, band_w, team_warps, teams, passes, image_patches * filter_tiles * s.columns * s.steps},
              (real(rounds) + 0.5) * tile, {s.patch_h, s.patch_w, s.tile_f});
}

}  // namespace

Starts choose_starts(const Problem& p, const Options& options, Instruction instruction) {
  Ranking<Estimate> ranking;
  const auto offer_teams = [&](std::int64_t patch_h, std::int64_t patch_w, std::int64_t tile_f,
                               std::int64_t band_w) {
    const std::optional<Shape> shape = shape_of(p, patch_h, patch_w, tile_f);
    if (!shape) return;
    for (const auto& [team_warps, passes] : {std::pair{4, 1}, {4, 2}, {4, 4}, {8, 1}, {8, 2}})
      offer(ranking, p, *shape, band_w, team_warps, passes, instruction);
  };
  for_each_combination(offer_teams, options.patch_h, options.patch_w, options.tile_f, options.band_w);

  // The best for each of a few shapes.
  Starts starts;
  for (const Estimate& e : ranking.best({.most = 5, .most_slowdown = 1.5})) {
    starts.most_products = std::max(starts.most_products, e.products);
    starts.candidates.push_back({{"PATCH_H", e.shape.patch_h},
                                 {"PATCH_W", e.shape.patch_w},
                                 {"TILE_F", e.shape.tile_f},
                                 {"BAND_W", e.band_w},
                                 {"TRIM", trims(p, e.shape)},
                                 {"TEAM_WARPS", e.team_warps},
                                 {"TEAMS", e.teams},
                                 {"PASSES", e.passes},
                                 {"STAGES", 2}});
  }
  return starts;
}

}  // namespace tilesmith::plugin::conv2d::patch
