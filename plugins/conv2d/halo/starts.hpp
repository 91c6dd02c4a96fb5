#pragma once

// Ranks the tilings of the halo kernel by a rough count of an SM's cycles.

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/hopper/memory.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d::halo {

/// The values that a problem offers for the parameters of the same names.
struct Options {
  Sizes tile_w, tile_h, tile_n, tile_f, tile_c, splits, plane_stages, operand_stages;
  std::vector<bool> halo_h, halo_w;
};

/// Whether the epilogue has a large operand that TMA can address.
inline bool stages_operand(const Problem& p) {
  return p.epilogue.large_operands() > 0 && p.nhwc && p.filters * size_of(p.out_dtype) % 16 == 0;
}

/// Whether x is split into tf32 pairs, which take two planes in each stage.
inline bool has_pairs(const Problem& p) {
  return p.dtype == DType::f32;
}

/// The columns of the product, for so many `sums`. More than 168 of f32 take two equal passes.
template <class Number>
Number columns_for(const Problem& p, const Number& sums) {
  return has_pairs(p) ? either(sums > 168, round_up(sums, 16), round_up(sums, 8)) : round_up(sums, 8);
}

/// A block's shared memory. A plane holds a box of `box_pixels`, whose taps read `reach` past the `pixels`.
template <class Number>
struct Memory {
  const Problem& p;
  Number tile_f, tile_c, consumers, splits, pixels, box_pixels, reach;
  Number slabs, operand_pixels, operand_stages;  ///< A box of the staged operand has `operand_pixels`.

  Number line_bytes() const { return tile_c * size_of(p.dtype); }
  Number step_bytes() const { return tile_f * line_bytes(); }
  Number plane_bytes() const { return round_up(larger(box_pixels, pixels + reach) * line_bytes(), 1024); }
  Number stage_bytes() const { return plane_bytes() * (has_pairs(p) ? 2 : 1); }
  Number staged_pixels() const { return p.pooled() ? pixels : smaller(pixels, 64); }
  Number operand_bytes() const {
    return consumers * slabs * round_up(operand_pixels, 8) * (64 * size_of(p.out_dtype));
  }
  hopper::Layout<Number> layout() const {
    const Number pixel_bytes = 64 * size_of(p.out_dtype) + either(splits > 1, 64, 16);
    Number buffer_bytes = consumers * staged_pixels() * pixel_bytes;
    if (stages_operand(p))
      buffer_bytes = buffer_bytes + hopper::staged_operand_bytes(operand_stages, operand_bytes());
    return {buffer_bytes, tile_f, pixels, splits};
  }
  /// The stages of weights that fit in `budget` beside those of the planes.
  Number most_stages(const Number& budget, const Number& plane_stages) const {
    return (budget - layout().other_bytes() - plane_stages * hopper::with_barriers(stage_bytes())) /
           hopper::with_barriers(step_bytes());
  }
};

struct Starts {
  std::vector<Table> candidates;
  std::int64_t fewest_pixels = 256;  ///< In any promising tile.
  double least_use = 1;              ///< The share of those pixels that are outputs' sums.
};

/// The most channels that a tile of `filters` reads.
std::int64_t channels_under(const Problem& problem, std::int64_t filters);

Starts choose_starts(const Problem& problem, const Options& options);

}  // namespace tilesmith::plugin::conv2d::halo
