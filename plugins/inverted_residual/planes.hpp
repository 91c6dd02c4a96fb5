#pragma once

// The tiles, the shared memory and the cost of planes.cuh and filter.cuh.

#include "plugins/common/blocks/depthwise.hpp"
#include "plugins/common/blocks/load.hpp"

namespace tilesmith::plugin::inverted_residual {

/// The pairs of inputs in a row that two neighbouring outputs read.
inline std::int64_t tap_pairs(const Window& filter) {
  return ceil_div(filter.stride + filter.size, 2);
}

inline std::int64_t tap_bytes(const Window& filter) {
  return 256 * ceil_div(filter.size * tap_pairs(filter), 2) + 32;
}

inline Sizes tile_heights(const Window& filter) {
  return even_pieces(filter.out_height, {2, 4, 7, 8, 14, 16});
}

inline Sizes tile_widths(const Window& filter) {
  return even_pieces(filter.out_width, {8, 16, 32});
}

/// The names are explained in planes.cuh and filter.cuh. A block has `slices` regions.
template <class Number>
struct PlaneLayout {
  Number tiles = 0, pixels = 0, strip = 0, most_inputs = 0, region_bytes = 0;
  Number registers = 0;  ///< Of the filter.

  PlaneLayout(NamedSizes<Number>& name, const Window& f, const Number& tile_h, const Number& tile_w,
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
  static Number longest_span(const Window& f, const Number& count, const Number& tile, std::int64_t length,
                             std::int64_t padding) {
    const Number window = (tile - 1) * f.stride + f.size,
                 last_start = (count - 1) * tile * f.stride - padding;
    return smaller(either(count > 2, window, larger(window - padding, smaller(window, length - last_start))),
                   length);
  }
};

/// For filtering one slice and storing its outputs.
inline Load filter_load(const Window& f, std::int64_t strip, Activation kind) {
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

/// Adds the buffer `packed_taps` for so many `slices` (an expression), and the launch that fills it.
inline void add_packed_taps(Family& family, std::int64_t channels, const std::string& slices) {
  append(family.scratch,
         {{.name = "packed_slices", .type = "i32", .value = slices},
          {.name = "packed_taps", .type = "u8", .shape = {slices + " * tap_bytes"}, .role = "packed"}});
  family.prepare.push_back(strided_launch(fmt::format("pack_taps<{}>", channels),
                                          slices + " * tap_bytes // 2",
                                          {"packed_slices", "depthwise_w", "depthwise_bias", "packed_taps"}));
}

}  // namespace tilesmith::plugin::inverted_residual
