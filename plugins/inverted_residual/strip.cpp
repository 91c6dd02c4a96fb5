#include "plugins/inverted_residual/strip.hpp"

#include "plugins/inverted_residual/excitation.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

constexpr std::int64_t most_warps = 16, most_registers = 255;

std::int64_t last_outputs(const Problem& p) {
  return p.gated() ? p.squeeze : p.filters;
}
std::int64_t last_tiles(const Problem& p) {
  return ceil_div(last_outputs(p), 8);
}

/// Of a pixel, in one lane.
std::int64_t input_words(const Problem& p) {
  if (p.stem) return p.stem->window.size * ceil_div(p.stem->window.size, 2);
  return p.expands ? p.channels / 8 : 2;
}

bool fits_strips(const Problem& p) {
  if (p.filter.size != 3 && p.filter.size != 5) return false;
  if (!p.stem) return fits_stages(p);
  return p.channels <= 4 && p.stem->window.size <= 4 && p.stem->window.stride <= 2 && p.hidden % 8 == 0 &&
         p.filters % 8 == 0 && fits_tiles(p.stem->window, p.channels) &&
         fits_tiles(p.filter, std::max(p.hidden, p.filters));
}

std::int64_t slice_bytes(const Problem& p) {
  return 2 * (128 + 36 * round_up(p.filter.taps(), 4) + 256 * ceil_div(input_words(p), 2)) +
         256 * last_tiles(p);
}

std::int64_t strip_width(const Window& f) {
  return even_pieces(f.out_width, {(16 * f.stride - f.size) / f.stride + 1}).front();
}

/// The names are explained in strip.cuh.
template <class Number>
struct StripLayout {
  NamedSizes<Number> name;
  Number tiles, window_rows, inputs = 0, registers = 0, shared_bytes = 0, min_blocks = 0;

  StripLayout(const Problem& p, const Number& height, const Number& strips, const Number& split)
      : tiles(name("tiles_down", ceil_div(p.filter.out_height, height))),
        window_rows((height - 1) * p.filter.stride + p.filter.size) {
    const Window& f = p.filter;
    tiles = tiles * name("tiles_across", ceil_div(f.out_width, name("tile_w", strip_width(f))));
    const Number sums = name("last_tiles", last_tiles(p)) * (p.gated() ? Number(1) : height);
    // A stem's neighbouring rows share words. Without an expansion, two slices' words are under way.
    inputs = window_rows * 2 * f.stride * (p.stem ? 2 * p.stem->window.stride + 1 : input_words(p));
    registers =
        inputs * (p.expands ? 1 : 2) + 4 * sums + 6 * window_rows + input_words(p) + 2 * f.taps() + 28;
    const Number inbox_at = name("inbox_at", p.slices() * name("slice_bytes", slice_bytes(p)));
    shared_bytes =
        name("shared_bytes", inbox_at + either(split > 1, p.gated() ? 0 : 512, 0) * sums * strips * split);
    min_blocks = name("min_blocks", resident_blocks(p.gpu, strips * split, registers, shared_bytes));
  }
};

/// The tensor cores' clocks for so many runs of 8 terms.
double product_clocks(std::int64_t eights) {
  const std::int64_t whole = eights / 2;
  return real(whole) * mma_clocks + real(eights % 2) * half_mma_clocks;
}

/// For one warp and one slice.
Load slice_load(const Problem& p, std::int64_t height, std::int64_t window_rows) {
  const Window& f = p.filter;
  const std::int64_t shuffles = f.size - f.stride;
  Load input_row = {.shared = real(shuffles), .issue = issue_clocks(real(shuffles + f.size - 1))};
  if (p.expands) {
    const Load product = {.tensor = product_clocks(input_words(p)),
                          .issue = issue_clocks(real(input_words(p)) / 2 + 1)};
    input_row = input_row + real(f.stride) * (product + activation_load(p.activation));
  } else {
    input_row.shared += real(8 * f.stride);
  }
  const Load output_row = {.tensor = product_clocks(f.taps()) + real(last_tiles(p)) * mma_clocks / 2,
                           .shared = p.gated() ? 4.0 : 0.0,
                           .issue = issue_clocks(real(f.taps() + last_tiles(p)) / 2 + (p.gated() ? 3 : 0))};
  const Load weights = {.shared = real(f.taps() + input_words(p) + last_tiles(p) + 4), .issue = 4};
  return 2 * (real(window_rows) * input_row + real(height) * (output_row + activation_load(p.activation)) +
              weights);
}

void offer(Ranking<Table>& ranking, const Problem& p, std::int64_t height, std::int64_t strips,
           std::int64_t split) {
  const StripLayout<std::int64_t> layout(p, height, strips, split);
  const std::int64_t warps = strips * split;
  if (warps > most_warps || layout.registers > most_registers || layout.min_blocks < 1 ||
      layout.shared_bytes > p.gpu.shared_per_block)
    return;
  const std::int64_t loads = layout.inputs, sums = p.gated() ? 0 : height * last_tiles(p);
  const Load ends = {.shared = real(4 * loads + (split > 1 ? 16 : 8) * sums),
                     .issue = issue_clocks(real(100 + 2 * loads + 10 * sums))};
  const Load warp = real(ceil_div(p.slices(), split)) * slice_load(p, height, layout.window_rows) + ends;
  const double weight_bytes = real(p.slices() * slice_bytes(p));
  const Load load = real(warps) * warp + Load{.shared = weight_bytes / 64, .issue = weight_bytes / 1024};
  const double input_bytes = real(strips * layout.window_rows * 32 * p.filter.stride * p.channels) *
                             real(p.first_window().in_pixels()) / real(p.filter.in_pixels());
  // A scheduler's warps share its tensor core, so the fullest scheduler sets the time.
  const std::int64_t blocks = ceil_div(p.batch * layout.tiles, strips);
  const std::int64_t together = std::min(layout.min_blocks, p.gpu.waves(blocks));
  const double fullest = real(round_up(together * warps, 4)) * warp.together();
  // The warps of a large block all wait for their inputs at once.
  const double alone = 1500 + (split > 1 ? 300 : 0) + (warps > 4 && blocks > p.gpu.sms ? 1000 : 0) +
                       input_bytes / run_intake + blended({warp.alone(), fullest});
  ranking.add({{"TILE_H", height}, {"STRIPS", strips}, {"SPLIT", split}},
              (p.gated() ? parts_clocks(p, layout.tiles * split) : 0) +
                  grid_clocks(p.gpu, blocks, 1, layout.min_blocks, load, input_bytes + weight_bytes, alone),
              {height, split});
}

}  // namespace

std::optional<Family> strip_family(const Problem& p, std::string name, Launch launch) {
  const Window& f = p.filter;
  if (!fits_strips(p)) return std::nullopt;
  const Sizes heights = even_pieces(f.out_height, {1, 2, 3, 4, 5, 7, 8, 14}), strips = {1, 2, 4, 8};
  Sizes splits;
  for (const std::int64_t warps : {1, 2, 3, 4, 6, 8, 12, 16})
    splits.push_back(ceil_div(p.slices(), ceil_div(p.slices(), warps)));
  splits = sorted_unique(splits);
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, values...); }, heights, strips, splits);
  std::vector<Table> start = ranking.best({.most = 5, .most_slowdown = 1.5, .leaders = 3});
  if (start.empty()) return std::nullopt;

  const StripLayout<Formula> layout(p, "TILE_H", "STRIPS", "SPLIT");
  launch.block = {"32 * STRIPS * SPLIT"};
  launch.shared_memory = "shared_bytes";
  launch.overlap = overlap_if(p.overlap);
  return Family{
      .name = std::move(name),
      .params = {param("TILE_H", heights), param("STRIPS", strips), param("SPLIT", splits)},
      .let = {{"blocks", "ceil_div(batch * tiles_down * tiles_across, STRIPS)"}},
      .macros = layout.name.macros,
      .constraints = {{"device_arch >= 80", "it needs mma.sync and cp.async"},
                      {fmt::format("STRIPS * SPLIT <= {}", most_warps),
                       "more warps would have too few registers"},
                      {fmt::format("{} <= {} and min_blocks >= 1", layout.registers.text, most_registers),
                       "a strip's inputs and sums must fit in the registers"},
                      {"shared_bytes <= device_shared_memory", "all weights must fit in shared memory"}},
      .valid_when = tiled_validity("blocks * STRIPS"),
      .start = std::move(start),
      .scratch = {null_pointer("nothing"),
                  {.name = "packed_slices", .type = "u8", .shape = {"inbox_at"}, .role = "packed"}},
      .prepare = {strided_launch(
          fmt::format("pack_slices<{}>", last_outputs(p)), "64 * all_slices",
          {buffer_if(p.expands, "expand_w"), buffer_if(p.expands, "expand_bias"), "depthwise_w",
           "depthwise_bias", p.gated() ? "squeeze_w" : "project_w", "packed_slices"})},
      .launches = {std::move(launch)}};
}

}  // namespace tilesmith::plugin::inverted_residual
