// The products of tf32_pair.cuh on wgmma. A is split on its way through the registers, and B has been split
// before.
#pragma once

#include "common/device/mma.cuh"
#include "common/device/tf32_pair.cuh"
#include "common/device/wgmma.cuh"

namespace hopper {

/// Adds the products over one line of terms. `slab` has 64 lines of plain f32, and `high` and `low` have B's
/// pairs. The fresh sums take `PassWidth` columns at a time. `after_reads` is called once shared memory has
/// been read. Another consumer can have the tensor cores while this one splits and adds.
template <int RowBytes, int PassWidth, bool IsOnlyStep, int Count, class Callback>
__device__ __forceinline__ void add_pair_products(float (&sums)[Count], SharedAddress slab, Descriptor high,
                                                  Descriptor low, Callback after_reads) {
  constexpr int pieces = RowBytes / 32, passes = 2 * Count / PassWidth;
  static_assert(PassWidth % 8 == 0 && passes * PassWidth == 2 * Count, "passes must tile the columns");

  const unsigned lane = threadIdx.x % 32, row = threadIdx.x / 32 % 4 * 16 + lane % 16;
  const SharedAddress line = swizzled<RowBytes>(slab + row * RowBytes + lane / 16 * 16);
  unsigned factors[pieces][4];
#pragma unroll
  for (int i = 0; i < pieces; ++i) load_fragment(factors[i], line ^ 32 * i);

  tf32_pair::Pairs<4> a[pieces];
#pragma unroll
  for (int pass = 0; pass < passes; ++pass) {
    const auto columns = [pass](Descriptor b, int piece) {
      return (b + (pass * PassWidth * RowBytes + 32 * piece)).template bits<RowBytes>();
    };
    float fresh[PassWidth / 2];
    // wgmma ignores these zeros. Without them and without a loop, ptxas 13.0 mixes up the passes' sums.
    if constexpr (IsOnlyStep) memset(fresh, 0, sizeof fresh);
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      if (pass == 0) {
        a[i] = tf32_pair::split(factors[i]);
#pragma unroll
        for (int j = 0; j < 4; ++j) asm volatile("" : "+r"(a[i].high[j]), "+r"(a[i].low[j])::"memory");
      }
      if (pass == 0 || i == 0) begin_wgmma_group();
      start_wgmma<tf32>(fresh, a[i].low, columns(high, i), i > 0);
      start_wgmma<tf32>(fresh, a[i].high, columns(low, i), true);
    }
#pragma unroll
    for (int i = 0; i < pieces; ++i) start_wgmma<tf32>(fresh, a[i].high, columns(high, i), true);
    end_wgmma_group();
    wait_for_wgmma_groups<0>();
    pin(fresh);
    if (pass + 1 == passes) after_reads();
#pragma unroll
    for (int i = 0; i < PassWidth / 2; ++i) tf32_pair::add_fresh(sums[pass * PassWidth / 2 + i], fresh[i]);
    pin(sums);
  }
}

/// Replaces each lost sum of a warp's strip by `plain_sum(row, column)`, where both count from its corner.
template <int Count, class PlainSum>
__device__ __forceinline__ void replace_lost_sums(float (&sums)[Count], PlainSum plain_sum) {
  if (tf32_pair::may_have_lost<Count>(sums)) {
    // Registers have no index, so each turn searches them all.
#pragma unroll 1
    for (int next = 0;;) {
      int lost = Count;
#pragma unroll
      for (int i = Count - 1; i >= 0; --i) lost = i >= next && tf32_pair::is_lost(sums[i]) ? i : lost;
      if (lost == Count) break;
      const int lane = threadIdx.x % 32;
      const float sum = plain_sum(lane / 4 + lost / 2 % 2 * 8, lost / 4 * 8 + lane % 4 * 2 + lost % 2);
#pragma unroll
      for (int i = 0; i < Count; ++i) sums[i] = i == lost ? sum : sums[i];
      next = lost + 1;
    }
  }
  __syncwarp();
}

}  // namespace hopper
