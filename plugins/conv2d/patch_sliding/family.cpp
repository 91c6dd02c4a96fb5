#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/formula.hpp"
#include "plugins/conv2d/patch/starts.hpp"

namespace tilesmith::plugin::conv2d {
namespace sliding {
namespace {

constexpr std::int64_t warp_outputs = 7;

/// The runs of x under a pixel, as patch/layout.cuh has them.
struct Runs {
  std::int64_t in_line, row_elements, step_elements, words, steps, vector, skew;

  explicit Runs(const Problem& p) : in_line(p.x_nhwc ? 1 : p.channels) {
    const std::int64_t channels = p.channels / in_line, padding = p.filter_x.pad_before * channels;
    row_elements = p.width * channels;
    step_elements = p.filter_x.stride * channels;
    words = ceil_div(padding % 2 + p.filter_x.span() * channels, 2);
    steps = ceil_div(p.filter_y.span() * in_line * words, 8);
    vector = widest_packet(p.dtype, row_elements);
    // A band's first window may start in the band before it.
    skew = round_up(padding + p.pool_x.pad_before * step_elements, vector) - padding;
  }
};

template <class Number>
struct Memory {
  const Problem& p;
  Runs runs;
  Number tile_h, tile_f, warps;

  Number band_elements() const {
    const std::int64_t more = runs.skew / 2 * 2 + (1 - p.pool_x.pad_before) * runs.step_elements;
    return round_up(warps * (2 * warp_outputs * runs.step_elements) + (more + 2 * runs.words), runs.vector);
  }
  /// Where four lanes' words straddle two runs, those should lie in different banks.
  Number pitch_words() const {
    const Number words = ceil_div(band_elements(), 2);
    return runs.words % 4 == 0 ? words : round_up(words + 12, 32) - 12;
  }
  Number weight_bytes() const { return tile_f * (128 * ceil_div(runs.steps, 4)); }
  Number bytes() const {
    const Number lines = tile_h * (2 * p.filter_y.stride) + p.filter_y.span();
    return weight_bytes() + lines * pitch_words() * (4 * runs.in_line);
  }
};

bool fits(const Problem& p, const Runs& runs) {
  const auto slides = [](const Window& pool) { return pool.size == 3 && pool.stride == 2; };
  return slides(p.pool_y) && slides(p.pool_x) && patch::fits(p.without_pool()) && p.nhwc &&
         size_of(p.out_dtype) == 2 && p.filters % 8 == 0 && runs.row_elements % 2 == 0 &&
         runs.step_elements % 2 == 0 && runs.steps <= patch::max_steps &&
         p.conv_height() * round_up(p.conv_width(), 32 * warp_outputs) <= max_size;
}

double clocks_of(const Memory<std::int64_t>& m) {
  const Problem& p = m.p;
  const std::int64_t waves =
      p.gpu.waves(p.batch * ceil_div(p.out_height(), m.tile_h) *
                  ceil_div(p.out_width(), warp_outputs * m.warps) * ceil_div(p.filters, m.tile_f));
  const std::int64_t resident = std::min({waves, 16 / m.warps, p.gpu.shared_per_sm / (m.bytes() + 1024)});
  // A warpgroup's gathers, products and maxima follow each other, and those of the others fill the gaps.
  const double row = real(m.runs.steps * (16 + m.tile_f / 4));
  const double turn = std::max(real(std::max<std::int64_t>(resident, 1) * m.warps) / 4 * row, 2 * row + 300);
  return real(ceil_div(waves, std::max<std::int64_t>(resident, 1))) * (2000 + real(2 * m.tile_h + 1) * turn);
}

void add_layout(Family& family, const Memory<Formula>& m) {
  const Problem& p = m.p;
  family.constants = pool_constants(p.without_pool());
  family.macros = {{"patch_h", 1},
                   {"patch_w", 1},
                   {"trim", false},
                   {"packet_columns", true},
                   {"line_columns", "TILE_F"},
                   {"filter_tiles", "ceil_div(filters, TILE_F)"},
                   {"patch_rows", p.conv_height()},
                   {"band_w", fmt::format("{} * TEAM_WARPS", 2 * warp_outputs)},
                   {"bands", "ceil_div(2 * late_out_w, band_w)"},
                   {"line_runs", m.runs.in_line},
                   {"step_lines", p.filter_y.stride},
                   {"patch_lines", p.filter_y.span()},
                   {"step_words", m.runs.step_elements / 2},
                   {"run_words", m.runs.words},
                   {"steps", m.runs.steps},
                   {"burst", ceil_div(m.runs.steps, ceil_div(m.runs.steps, 6))},
                   {"odd_rows", false},
                   {"gap_words", 0},
                   {"vector", m.runs.vector},
                   {"skew", m.runs.skew},
                   {"band_elements", m.band_elements().text},
                   {"pitch_words", m.pitch_words().text},
                   {"shared_bytes", m.bytes().text},
                   {"threads", "32 * TEAM_WARPS"},
                   {"min_blocks", "16 // TEAM_WARPS"}};
  append(family.macros, late_pool_constants(p));
  family.let = {{"packed_size", fmt::format("filter_tiles * ({}) // 2", m.weight_bytes().text)},
                {"blocks", "batch * ceil_div(late_out_h, TILE_H) * bands * filter_tiles"}};
}

}  // namespace
}  // namespace sliding

std::optional<Family> patch_sliding_family(const Problem& p) {
  const sliding::Runs runs(p);
  if (!sliding::fits(p, runs)) return std::nullopt;
  const Sizes heights = even_pieces(p.out_height(), {1, 2, 3, 4, 5, 7, 10, 14}),
              filters = up_to_covering({32, 64}, p.filters),
              warps = up_to_covering({4, 8, 16}, ceil_div(p.out_width(), sliding::warp_outputs));
  Ranking<Table> ranking;
  const auto offer = [&](std::int64_t tile_h, std::int64_t tile_f, std::int64_t team_warps) {
    const sliding::Memory<std::int64_t> memory{p, runs, tile_h, tile_f, team_warps};
    if (memory.bytes() > p.gpu.shared_per_block) return;
    ranking.add({{"TILE_H", tile_h}, {"TILE_F", tile_f}, {"TEAM_WARPS", team_warps}},
                sliding::clocks_of(memory), {tile_f, team_warps});
  };
  for_each_combination(offer, heights, filters, warps);

  Family family = {
      .name = "patch_sliding",
      .params = {param("TILE_H", heights), param("TILE_F", filters), param("TEAM_WARPS", warps)},
      .constraints = {{"device_arch == 90", "only Hopper has wgmma"},
                      {"shared_bytes <= device_shared_memory",
                       "the weights and a tile's lines must fit in shared memory"}},
      .valid_when = tiled_validity("blocks"),
      .start = ranking.best({.most = 4, .most_slowdown = 1.5, .leaders = 2}),
      .scratch =
          {{.name = "packed", .type = storage_of(p.dtype), .shape = {"packed_size"}, .role = "packed"}},
      .prepare = {strided_launch("conv2d_pack_patch_weights", "packed_size", {"w", "packed"})},
      .launches = {{.entry = "conv2d_patch_sliding",
                    .shared_memory = "shared_bytes",
                    .args = {"x", "packed", "bias", "y"},
                    .overlap = overlap_if(p.overlap)}},
  };
  if (family.start.empty()) return std::nullopt;
  sliding::add_layout(family, {p, runs, "TILE_H", "TILE_F", "TEAM_WARPS"});
  return family;
}

}  // namespace tilesmith::plugin::conv2d
