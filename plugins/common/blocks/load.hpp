#pragma once

// The cost model of the fused blocks that run on mma.sync.

#include "plugins/common/blocks/block.hpp"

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

/// The clocks of a launch. A block has a `load`, takes in `bytes` from L2, and would last `alone` on an idle
/// SM.
inline double grid_clocks(const Gpu& gpu, std::int64_t blocks, std::int64_t cluster, std::int64_t resident,
                          const Load& load, double bytes, double alone) {
  const std::int64_t turns = gpu.waves(blocks, cluster);
  const double latencies = real(ceil_div(turns, resident)) * alone;
  // Blocks that start together reach each stage together, so their units overlap less than they could.
  const double turn =
      overlapped({load.tensor, load.shared, load.special, load.issue}, 0.4) + 600 * real(cluster - 1);
  return blended({real(turns) * turn, latencies, real(turns) * bytes / run_intake,
                  gpu.l2_clocks_for_bytes(real(blocks) * bytes)}) +
         0.2 * latencies;
}

}  // namespace tilesmith::plugin
