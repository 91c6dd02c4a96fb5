// Hopper's warpgroup products, on slices that TMA lays out in shared memory.
//
// A thread's sums[i] belongs to row 16 * warp + lane / 4 + 8 * (i / 2 % 2) of the 64, and to column
// 8 * (i / 4) + 2 * (lane % 4) + i % 2.
#pragma once

#include "common/device/tma.cuh"
#include "common/device/wgmma_instruction.cuh"

constexpr int warpgroup_threads = 128;

/// A slice has this many terms, so that a line of 16-bit elements fills the 128-byte swizzle.
constexpr int slice_terms = 64;
constexpr int line_bytes = 128;
constexpr int panel_bytes = 64 * line_bytes;

/// `Rows` rows of A, or columns of B, over one slice of k. If the operand is `KMajor`, each row is one line.
/// Otherwise each term of 64 rows is one line, and 64 lines make a panel. `Sharers` blocks of a cluster need
/// the same slice, and each loads a part of it for all.
template <int Rows, bool KMajor, int Sharers>
struct Slice {
  static_assert(KMajor ? Rows % (8 * Sharers) == 0 : Rows % 64 == 0, "boxes are whole swizzle patterns");
  static constexpr bool k_major = KMajor;
  static constexpr int bytes = Rows * line_bytes;

  SharedAddress address;

  __device__ void load(const TensorMap& map, int matrix, int row, int term, int part, Barrier landed) const {
    if constexpr (KMajor) {
      const int first = part * (Rows / Sharers);
      map.load<Sharers>(address + first * line_bytes, {term, row + first, matrix}, landed);
    } else {
      const int first = part * (slice_terms / Sharers);
#pragma unroll
      for (int panel = 0; panel < Rows / 64; ++panel) {
        map.load<Sharers>(address + panel * panel_bytes + first * line_bytes,
                          {row + 64 * panel, term + first, matrix}, landed);
      }
    }
  }

  /// Describes 16 terms from `term` on, of the rows from `row` on, which is a multiple of 64.
  __device__ unsigned long long descriptor(int row, int term) const {
    constexpr unsigned long long swizzle_128 = 1ULL << 62, next_eight_lines = 8ULL * line_bytes >> 4 << 32;
    constexpr unsigned long long next_panel = (KMajor ? 1 : panel_bytes >> 4) << 16;
    const unsigned offset = row * line_bytes + term * (KMajor ? 2 : line_bytes);
    return swizzle_128 | next_eight_lines | (next_panel + ((address & 0x3FFFF) >> 4) + (offset >> 4));
  }
};

__device__ __forceinline__ void begin_wgmma_group() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void end_wgmma_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
__device__ __forceinline__ void wait_for_wgmma_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving uses of the sums across this point, since wgmma writes them in the
/// background.
template <int Slabs, int Count>
__device__ __forceinline__ void pin(float (&sums)[Slabs][Count]) {
#pragma unroll
  for (int i = 0; i < Slabs * Count; ++i) asm volatile("" : "+f"(sums[i / Count][i % Count])::"memory");
}

/// A whole warpgroup gives registers back, or takes those that another gave.
template <int Registers>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}
