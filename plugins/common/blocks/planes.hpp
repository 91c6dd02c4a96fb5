#pragma once

// The tiles, the shared memory and the cost of the depthwise filter in device/blocks.

#include "plugins/common/blocks/depthwise.hpp"

namespace tilesmith::plugin {

/// The blocks that an SM can hold.
template <class Number>
Number resident_blocks(const Gpu& gpu, const Number& warps, const Number& registers,
                       const Number& shared_bytes) {
  const Number by_registers = 4 * smaller(512 / round_up(registers, 8), 16) / warps;
  return smaller(by_registers, smaller(gpu.shared_per_sm / (shared_bytes + 1024), 32));
}

/// mma.sync reaches under two thirds of the rate of wgmma. These are an SM's clocks for 16 terms, and for 8.
inline constexpr double mma_clocks = 1.6, half_mma_clocks = 1.1;

/// What a stage asks of an SM's units, in clocks.
struct Load {
  double tensor = 0, shared = 0, special = 0, issue = 0;

  friend Load operator+(const Load& a, const Load& b) {
    return {a.tensor + b.tensor, a.shared + b.shared, a.special + b.special, a.issue + b.issue};
  }
  friend Load operator*(double times, const Load& a) {
    return {times * a.tensor, times * a.shared, times * a.special, times * a.issue};
  }

  /// When many warps share it.
  double together() const { return overlapped({tensor, shared, special, issue}, 0.15); }
  /// When one warp has it, which can use only its own quarter of the SM.
  double alone() const { return 4 * overlapped({tensor, special, issue}, 0.4) + shared / 2; }
};

/// For activating and rounding 128 values.
inline Load activation_load(Activation kind) {
  if (has_trait(kind, Trait::keeps_integers)) return {.issue = 1};
  return kind == Activation::silu ? Load{.special = 8, .issue = 3.5} : Load{.special = 8, .issue = 8};
}

/// The pairs of inputs in a row that two neighbouring outputs read.
inline std::int64_t tap_pairs(const Depthwise& filter) {
  return ceil_div(filter.stride + filter.size, 2);
}

inline std::int64_t tap_bytes(const Depthwise& filter) {
  return 256 * ceil_div(filter.size * tap_pairs(filter), 2) + 32;
}

inline bool fits_planes(const Depthwise& filter, std::int64_t widest) {
  return filter.size <= 7 && filter.stride <= 2 && widest <= 1 << 13 &&
         real(std::max(filter.in_pixels(), filter.out_pixels())) * real(round_up(widest, 16)) < 0x1p30;
}

inline Sizes tile_heights(const Depthwise& filter) {
  return even_pieces(filter.out_height, {2, 4, 7, 8, 14, 16});
}

inline Sizes tile_widths(const Depthwise& filter) {
  return even_pieces(filter.out_width, {8, 16, 32});
}

/// The names are explained in planes.cuh and filter.cuh. A block has `slices` regions.
template <class Number>
struct PlaneLayout {
  Number tiles = 0, pixels = 0, strip = 0, most_inputs = 0, region_bytes = 0;
  Number registers = 0;  ///< Of the filter.

  PlaneLayout(NamedSizes<Number>& name, const Depthwise& f, const Number& tile_h, const Number& tile_w,
              const Number& slices) {
    const Number down = name("tiles_down", ceil_div(f.out_height, tile_h));
    const Number across = name("tiles_across", ceil_div(f.out_width, tile_w));
    tiles = down * across;
    pixels = tile_h * tile_w;
    most_inputs = name("most_inputs", longest_span(f, down, tile_h, f.height, f.pad_top) *
                                          longest_span(f, across, tile_w, f.width, f.pad_left));
    const Number bands = name("bands", either(tile_w > 16, 1, either(tile_w > 8, 2, 4)));
    strip = name("strip", ceil_div(tile_h, bands));
    name("tap_bytes", tap_bytes(f));
    registers = tap_bytes(f) / 64 + f.size * (tap_pairs(f) + 4) + 8 * strip + 24;

    // An ldmatrix reads four pairs of each of two bands. The second four must fall in the banks that the
    // first leave free.
    const Number pitch = name("pitch_bytes", 16 * ((ceil_div(tile_w, 2) - 1) * f.stride + tap_pairs(f)));
    const Number skew =
        name("skew_bytes", f.stride == 1 ? up_to_offset(strip * pitch, 64) - strip * pitch : 16);
    const Number rows = (bands * strip - 1) * f.stride + f.size;
    const Number plane =
        name("plane_bytes", up_to_offset(rows * pitch + (rows - 1) / (strip * f.stride) * skew, 32));
    const Number half = name("half_bytes", 16 * round_up(pixels, 16) + 64);
    region_bytes = name("region_bytes", up_to_offset(larger(4 * plane, 2 * half),
                                                     either(slices > 4, 16, either(slices > 2, 32, 64))));
  }

 private:
  /// The least size from `bytes` on that is `offset` past a whole row of banks.
  static Number up_to_offset(const Number& bytes, const Number& offset) {
    return (bytes + 127 - offset) / 128 * 128 + offset;
  }

  /// The most inputs of any tile along one axis.
  static Number longest_span(const Depthwise& f, const Number& count, const Number& tile, std::int64_t length,
                             std::int64_t padding) {
    const Number window = (tile - 1) * f.stride + f.size,
                 last_start = (count - 1) * tile * f.stride - padding;
    return smaller(either(count > 2, window, larger(window - padding, smaller(window, length - last_start))),
                   length);
  }
};

/// For filtering one slice and storing its outputs.
inline Load filter_load(const Depthwise& f, std::int64_t strip, Activation kind) {
  const std::int64_t pairs = tap_pairs(f), rows = (strip - 1) * f.stride + f.size, whole = pairs / 2;
  const Load plane = {
      .tensor = real(strip * f.size) * (real(whole) * mma_clocks + real(pairs % 2) * half_mma_clocks),
      .shared = real(2 * rows * pairs + 2 * strip),
      .issue =
          issue_clocks(real((strip * f.size + rows) * ceil_div(pairs, 2) + f.size * pairs + 3 * strip + 25))};
  return 4 * (plane + real(strip) * activation_load(kind));
}

/// For bringing one slice straight from x.
inline Load plane_load(std::int64_t inputs) {
  return {.shared = 0.8 * real(inputs), .issue = 0.3 * real(inputs)};
}

/// The clocks of a launch. A block has a `load`, takes in `bytes` from L2, and would last `alone` on an idle
/// SM.
inline double grid_clocks(const Gpu& gpu, std::int64_t blocks, std::int64_t cluster, std::int64_t resident,
                          const Load& load, double bytes, double alone) {
  const std::int64_t turns = gpu.waves(blocks, cluster);
  return blended({real(turns) * load.together(), real(ceil_div(turns, resident)) * alone,
                  real(turns) * bytes / run_intake, gpu.l2_clocks_for_bytes(real(blocks) * bytes)}) +
         0.3 * alone;
}

inline std::vector<Rule> plane_constraints() {
  return {{"device_arch >= 80", "it needs mma.sync and cp.async"},
          {"strip <= 8", "a lane keeps a strip's outputs in registers"},
          {"warps <= 24", "more warps would have too few registers"},
          {"ROUNDS == 1 or ceil_div(slices, ROUNDS - 1) > warps", "fewer rounds need no more warps"},
          {"shared_bytes <= device_shared_memory", "a block's slices of the tile must fit in shared memory"},
          {"min_blocks >= 1", "a block's warps must fit in the registers"}};
}

/// The same for the start candidates.
inline bool meets_plane_constraints(const Gpu& gpu, std::int64_t strip, std::int64_t slices,
                                    std::int64_t rounds, std::int64_t shared_bytes, std::int64_t min_blocks) {
  const std::int64_t warps = ceil_div(slices, rounds);
  return strip <= 8 && warps <= 24 && (rounds == 1 || ceil_div(slices, rounds - 1) > warps) &&
         shared_bytes <= gpu.shared_per_block && min_blocks >= 1;
}

/// The family `fused`, in which a cluster takes a tile and its blocks share the slices. `offer` ranks a
/// choice of the parameters, if it is possible. The `launch` needs only its entry and arguments.
template <class Problem, class Offer>
std::optional<Family> tile_family(const Problem& p, Table macros, const Offer& offer, Launch launch) {
  const Sizes heights = tile_heights(p.filter), widths = tile_widths(p.filter);
  const Sizes clusters = cluster_sizes(p.gpu, p.slices()), rounds = up_to_covering({1, 2, 3, 4}, p.slices());
  Ranking<Table> ranking;
  for_each_combination([&](auto... values) { offer(ranking, p, values...); }, heights, widths, clusters,
                       rounds);
  std::vector<Table> start = ranking.best({.most = 8});
  if (start.empty()) return std::nullopt;

  launch.block = {"32 * warps"};
  launch.shared_memory = "shared_bytes";
  launch.cluster = {"CLUSTER"};
  launch.overlap = overlap_if(p.overlap);
  return Family{.name = "fused",
                .params = {param("TILE_H", heights), param("TILE_W", widths), param("CLUSTER", clusters),
                           param("ROUNDS", rounds)},
                .let = {{"blocks", "batch * tiles_down * tiles_across * CLUSTER"}},
                .macros = std::move(macros),
                .constraints = plane_constraints(),
                .valid_when = tiled_validity("blocks"),
                .start = std::move(start),
                .launches = {std::move(launch)}};
}

/// Adds the buffer `packed_taps` for so many `slices` (an expression), and the launch that fills it.
inline void add_packed_taps(Family& family, std::int64_t channels, const std::string& slices) {
  append(family.scratch,
         {{.name = "packed_slices", .type = "i32", .value = slices},
          {.name = "packed_taps", .type = "u8", .shape = {slices + " * tap_bytes"}, .role = "packed"}});
  family.prepare.push_back(strided_launch(fmt::format("pack_taps<{}>", channels),
                                          slices + " * tap_bytes // 2",
                                          {"packed_slices", "depthwise_w", "depthwise_bias", "packed_taps"}));
}

}  // namespace tilesmith::plugin
