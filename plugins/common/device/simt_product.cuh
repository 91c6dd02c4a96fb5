// A block's tile of a product in f32 multiply-adds, for the parameters of `add_simt_space`.
//
// Each thread keeps THREAD_M x THREAD_N sums. While it multiplies one slice from shared memory, the next is
// on its way from global memory to its registers.
#pragma once

#include "common/device/async_copy.cuh"
#include "common/device/operand.cuh"
#include "common/device/sums.cuh"

namespace simt {

/// One operand's slices in shared memory, as f32 [k][row], and the `Share` rows that a thread multiplies.
template <class Operand, int Share>
struct Panel {
  using Reader = SliceReader<Operand>;
  static constexpr int pitch = Operand::rows + 4;  // Spreads a transposing store over the banks.
  static constexpr int size = BLOCK_K * pitch;
  static constexpr int threads = Operand::rows / Share;
  // A share is cut into strips of 16 bytes, so that neighbouring threads read neighbouring addresses.
  static constexpr int strip = smaller(Share, 4);
  static_assert(Operand::rows % Share == 0 && Share % strip == 0, "strips must tile the block");

  __device__ static int row(int thread, int i) { return (i / strip * threads + thread) * strip + i % strip; }

  __device__ __forceinline__ static void write(float* slice, const typename Reader::Held& held) {
#pragma unroll
    for (int i = 0; i < Reader::count; ++i) {
      if (!Reader::has(i)) continue;
      float* first = slice + Reader::k(i) * pitch + Reader::row(i);
      Packet<float, Reader::vector> values;
#pragma unroll
      for (int j = 0; j < Reader::vector; ++j) values.at[j] = to_float(held.packets[i].at[j]);
      if constexpr (Operand::k_major) {
#pragma unroll
        for (int j = 0; j < Reader::vector; ++j) first[j * pitch] = values.at[j];
      } else {
        store_packet(first, values);
      }
    }
  }

  __device__ __forceinline__ static void read(const float* slice, int k, int thread, float (&share)[Share]) {
#pragma unroll
    for (int i = 0; i < Share; i += strip) {
      const auto values = load_packet<strip>(slice + k * pitch + row(thread, i));
#pragma unroll
      for (int j = 0; j < strip; ++j) share[i + j] = values.at[j];
    }
  }
};

}  // namespace simt

struct SimtProduct {
  /// The whole block calls this, and may read any of the sums once it returns.
  template <bool RowMajor, class Left, class Right>
  __device__ __forceinline__ static auto multiply(const Left& a, const Right& b) {
    using PanelA = simt::Panel<Left, THREAD_M>;
    using PanelB = simt::Panel<Right, THREAD_N>;
    using Result = Sums<Left::rows, Right::rows, RowMajor>;
    constexpr int slices = ceil_div(Left::depth, BLOCK_K);
    constexpr int stage_size = PanelA::size + PanelB::size;
    static_assert(PanelA::threads * PanelB::threads == THREADS,
                  "the threads' tiles must make up the block's");
    static_assert(larger(2 * stage_size * 4, Result::bytes) <= PRODUCT_BYTES, "too little shared memory");

    float* const stages = reinterpret_cast<float*>(shared_memory());
    const int thread_m = threadIdx.x / PanelB::threads, thread_n = threadIdx.x % PanelB::threads;
    const SliceReader<Left> reader_a(a);
    const SliceReader<Right> reader_b(b);
    float sums[THREAD_M][THREAD_N] = {};

    auto held_a = reader_a.fetch(0);
    auto held_b = reader_b.fetch(0);
#pragma unroll 1
    for (int slice = 0; slice < slices; ++slice) {
      // With two stages one barrier is enough: this stage was last read before the previous one.
      float* const stage_a = stages + slice % 2 * stage_size;
      float* const stage_b = stage_a + PanelA::size;
      PanelA::write(stage_a, held_a);
      PanelB::write(stage_b, held_b);
      __syncthreads();
      if (slice + 1 < slices) {
        held_a = reader_a.fetch(slice + 1);
        held_b = reader_b.fetch(slice + 1);
      }
#pragma unroll
      for (int k = 0; k < BLOCK_K; ++k) {
        float from_a[THREAD_M], from_b[THREAD_N];
        PanelA::read(stage_a, k, thread_m, from_a);
        PanelB::read(stage_b, k, thread_n, from_b);
#pragma unroll
        for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
          for (int j = 0; j < THREAD_N; ++j) sums[i][j] = fmaf(from_a[i], from_b[j], sums[i][j]);
        }
      }
    }

    __syncthreads();  // The sums take the place of the stages.
    const Result result{stages};
#pragma unroll
    for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
      for (int j = 0; j < THREAD_N; ++j)
        *result.at(PanelA::row(thread_m, i), PanelB::row(thread_n, j)) = sums[i][j];
    }
    __syncthreads();
    return result;
  }
};
