#pragma once

// The sizes and the costs of hidden.cuh and projection.cuh, which several families are made of.

#include "plugins/inverted_residual/planes.hpp"
#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {

inline bool fits_stages(const Problem& p) {
  constexpr std::int64_t most_expanded = 320;  // A lane keeps a quarter as many words of weights.
  return !p.stem && p.channels % 8 == 0 && p.hidden % 8 == 0 && p.filters % 8 == 0 &&
         (!p.expands || p.channels <= most_expanded) &&
         fits_tiles(p.filter, std::max({p.channels, p.hidden, p.filters}));
}

/// Of one slice.
inline std::int64_t expansion_bytes(const Problem& p) {
  return p.expands ? 512 * ceil_div(p.channels, 16) + 32 : 0;
}

/// What a block needs to make its slices of a tile's hidden values. Its shared memory starts at `start`.
template <class Number>
struct HiddenLayout {
  Number slices, warps;
  PlaneLayout<Number> planes;
  Number end = 0, registers = 0;

  HiddenLayout(NamedSizes<Number>& name, const Problem& p, const Number& tile_h, const Number& tile_w,
               const Number& block_slices, const Number& rounds, const Number& start)
      : slices(block_slices),
        warps(name("warps", ceil_div(slices, rounds))),
        planes(name, p.filter, tile_h, tile_w, slices) {
    const Number rows = p.expands ? round_up(planes.most_inputs, 16) : 0;
    const Number pitch = name("input_pitch", 16 * (p.channels / 8 | 1));
    const Number inputs_at =
        name("inputs_at", name("regions_at", round_up(start, 128)) + slices * planes.region_bytes);
    end = name("places_at", inputs_at + rows * pitch) + 2 * rows;
    // With several rounds, one stage's weights stay in registers while the other runs.
    const std::int64_t weights = expansion_bytes(p) / 128;
    const Number expanding = p.expands ? weights + tap_bytes(p.filter) / 64 + 64 : 0;
    registers = larger(expanding, planes.registers + either(rounds > 1, weights, 0));
  }
};

/// What a block needs to project `pixels`, at the start of its shared memory.
template <class Number>
struct ProjectionLayout {
  Number pixels, steps, units, cluster;
  Number end = 0;        ///< Of the weights.
  Number inbox_end = 0;  ///< The inbox lies over the weights and all that follows them.

  ProjectionLayout(NamedSizes<Number>& name, const Problem& p, const Number& block_pixels,
                   const Number& blocks, const Number& columns, const Number& streams = 0)
      : pixels(block_pixels),
        steps(name("steps", ceil_div(p.slices(), blocks))),
        units(name("units", ceil_div(p.units(), columns))),
        cluster(blocks) {
    const Number weights_at = name("weights_at", round_up(name("biases_at", 16) + 32 * units, 128));
    end = weights_at + either(streams > 0, 0, 512 * steps * units);
    inbox_end = weights_at + either(cluster > 1, 512 * round_up(ceil_div(pixels, 8) * units, cluster), 0);
  }

  /// The tiles of 16 x 16 sums that each of `warps` has, at best.
  Number share(const Number& warps) const { return ceil_div(ceil_div(pixels, 16) * units, warps); }
  Number registers(const Number& warps) const { return 12 * share(warps) + 40; }
};

inline constexpr std::int64_t most_share = 10;

/// A stage's work for one block.
struct Cost {
  Load load;
  double bytes;  ///< From L2.
  double alone;  ///< The clocks on an idle SM.
};

Cost hidden_cost(const Problem& p, const HiddenLayout<std::int64_t>& layout);
Cost projection_cost(const ProjectionLayout<std::int64_t>& layout, std::int64_t warps);

/// Each adds the packed buffers of a stage, and the launches that fill them. The arguments are expressions.
void add_packed_front(Family& family, const Problem& p, const std::string& slices);
void add_packed_projection(Family& family, const Problem& p, const std::string& columns);

}  // namespace tilesmith::plugin::inverted_residual
