// A block's tile of a product by mma.sync, for the parameters of `add_mma_space`.
//
// Slices pass through a ring of STAGES buffers in shared memory, which cp.async fills STAGES - 1 slices
// ahead. Each of the WARPS_M x WARPS_N warps reads its next fragments with ldmatrix while it multiplies the
// last. Factors of f32 are split into tf32 pairs in the registers.
#pragma once

#include "common/device/feed.cuh"
#include "common/device/mma.cuh"
#include "common/device/sums.cuh"
#include "common/device/tf32_pair.cuh"

namespace mma {

/// One step's fragments of a warp's `Rows` rows of an operand. Each has 16 rows by 32 bytes, in four
/// quarters: across the rows first for A, and along k first for B, as mma.sync wants them.
template <class Operand, int Rows, bool IsB>
struct Fragments {
  using Element = typename Operand::Element;
  using Source = Feed<Operand>;
  static constexpr int half_terms = 16 / sizeof(Element);
  static_assert(Operand::k_major || sizeof(Element) > 1, "ldmatrix cannot transpose bytes");

  unsigned quarters[Rows / 16][4];

  __device__ static int offset_of(int quarter) {
    return Source::offset(8 * (IsB ? quarter / 2 : quarter % 2),
                          half_terms * (IsB ? quarter % 2 : quarter / 2));
  }

  /// `corner` is the warp's first row, at the step's first term.
  __device__ __forceinline__ void read(const Element* corner) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) {
      unsigned(&to)[4] = quarters[i];
      const Element* const from = corner + Source::offset(16 * i, 0);
      const SharedAddress line = shared_address(from + offset_of(lane / 8) + lane % 8 * Source::pitch);
      if constexpr (Operand::k_major) {
        load_fragment(to, line);
      } else if constexpr (sizeof(Element) == 2) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(line)
                     : "memory");
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          to[j] = same_bits<unsigned>(from[offset_of(j) + Source::offset(lane / 4, lane % 4)]);
      }
    }
  }

  __device__ __forceinline__ void round() {
#pragma unroll
    for (int i = 0; i < Rows / 4; ++i)
      quarters[i / 4][i % 4] = rounded_factor<Element>(quarters[i / 4][i % 4]);
  }
};

/// Where one element of an operand is.
template <class Operand>
__device__ __forceinline__ auto locate_element(const Operand& operand, int row, int k) {
  const int in_packet = (Operand::k_major ? k : row) % Operand::vector;
  auto found = Operand::k_major ? operand.locate(operand.row(row), k - in_packet)
                                : operand.locate(operand.row(row - in_packet), k);
  found.address += in_packet;
  return found;
}

}  // namespace mma

struct BlockProduct {
  /// The whole block calls this, and may read any of the sums once it returns. It uses the first
  /// PRODUCT_BYTES of shared memory.
  template <bool RowMajor, class Left, class Right>
  __device__ __forceinline__ static auto multiply(const Left& a, const Right& b) {
    using Element = typename Left::Element;
    using Result = Sums<Left::rows, Right::rows, RowMajor>;
    constexpr int slices = ceil_div(Left::depth, BLOCK_K);
    constexpr int step_terms = 32 / sizeof(Element), steps = BLOCK_K / step_terms;
    constexpr int warp_m = Left::rows / WARPS_M, warp_n = Right::rows / WARPS_N;
    static_assert(warp_m % 16 == 0 && warp_n % 16 == 0 && steps % 2 == 0,
                  "fragments tile the block, in pairs along k");

    const Feed<Left> feed_a(a, shared_memory());
    const Feed<Right> feed_b(b, shared_memory() + Feed<Left>::bytes);
    start_feeds<slices, Result>(feed_a, feed_b);

    const int warp = uniform_warp_index();
    const int first_m = warp / WARPS_N * warp_m, first_n = warp % WARPS_N * warp_n;
    mma::Fragments<Left, warp_m, false> from_a[2];
    mma::Fragments<Right, warp_n, true> from_b[2];
    const auto read_step = [&](int slice, int stage, int step) {
      from_a[step % 2].read(feed_a.find(slice, stage) + feed_a.offset(first_m, step * step_terms));
      from_b[step % 2].read(feed_b.find(slice, stage) + feed_b.offset(first_n, step * step_terms));
    };
    const auto begin_slice = [&](int slice, int stage) {
      wait_for_copies<STAGES - 2>();
      __syncthreads();  // This slice has arrived, and every warp has read the one before it.
      if (slices >= STAGES || slice < slices) read_step(slice, stage, 0);
    };

    float sums[warp_m / 16][warp_n / 8][4] = {};
    begin_slice(0, 0);
#pragma unroll 1
    for (int slice = 0, stage = 0, free_stage = STAGES - 1; slice < slices; ++slice) {
      const int next_stage = stage + 1 < STAGES ? stage + 1 : 0, ahead = slice + STAGES - 1;
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        if (step + 1 < steps) read_step(slice, stage, step + 1);
        if (step + 1 == steps) begin_slice(slice + 1, next_stage);
        // Past the last slice the copies write zeros: a branch would keep them from mixing with the products.
        if (slices >= STAGES && step == 0) feed_a.request(ahead, free_stage, ahead < slices);
        if (step == smaller(1, steps - 2)) {
          if (slices >= STAGES) feed_b.request(ahead, free_stage, ahead < slices);
          commit_copies();
        }
        multiply_step<Element>(sums, from_a[step % 2], from_b[step % 2]);
      }
      free_stage = stage;
      stage = next_stage;
    }

    wait_for_copies<0>();
    __syncthreads();  // The sums take the place of the ring.
    const Result result{reinterpret_cast<float*>(shared_memory())};
    put_sums(result, sums, first_m, first_n);
    if constexpr (is_same<Element, f32>) {
      if (tf32_pair::may_have_lost<warp_m * warp_n / 32>(sums[0][0]))
        replace_lost_sums<warp_m, warp_n>(result, a, b, first_m, first_n);
    }
    __syncthreads();
    return result;
  }

 private:
  template <class Element, int Down, int Across, class FromA, class FromB>
  __device__ __forceinline__ static void multiply_step(float (&sums)[Down][Across][4], FromA& a,
                                                       FromB& b) requires(!is_same<Element, f32>) {
    a.round();
    b.round();
#pragma unroll
    for (int i = 0; i < Down; ++i) {
#pragma unroll
      for (int j = 0; j < Across; ++j) {
        const unsigned* const column = b.quarters[j / 2] + j % 2 * 2;
        multiply_add<Element>(sums[i][j], a.quarters[i], {column[0], column[1]});
      }
    }
  }

  template <class Element, int Down, int Across, class FromA, class FromB>
  __device__ __forceinline__ static void multiply_step(float (&sums)[Down][Across][4], FromA& a,
                                                       FromB& b) requires(is_same<Element, f32>) {
    tf32_pair::Pairs<2> columns[Across];
#pragma unroll
    for (int j = 0; j < Across; ++j) {
      const unsigned* const column = b.quarters[j / 2] + j % 2 * 2;
      columns[j] = tf32_pair::split<2>({column[0], column[1]});
    }
#pragma unroll
    for (int i = 0; i < Down; ++i) {
      const auto rows = tf32_pair::split(a.quarters[i]);
#pragma unroll
      for (int j = 0; j < Across; ++j) multiply_add(sums[i][j], rows, columns[j]);
    }
  }

  /// Among those that this thread has put.
  template <int Rows, int Columns, class Result, class Left, class Right>
  __device__ __forceinline__ static void replace_lost_sums(Result result, const Left& a, const Right& b,
                                                           int first_row, int first_column) {
#pragma unroll 1
    for (int i = 0; i < Rows * Columns / 32; ++i) {
      const int row = first_row + threadIdx.x % 32 / 4 + i / (Columns / 4) * 8;
      const int column = first_column + threadIdx.x % 4 * 2 + i % (Columns / 4) / 2 * 8 + i % 2;
      if (!tf32_pair::is_lost(*result.at(row, column))) continue;
      *result.at(row, column) = tf32_pair::plain_sum(0, Left::depth, [&](int k) {
        const auto left = mma::locate_element(a, row, k), right = mma::locate_element(b, column, k);
        return left.present && right.present ? float2{*left.address, *right.address} : float2{};
      });
    }
  }

  template <class Result, int Down, int Across>
  __device__ __forceinline__ static void put_sums(Result result, const float (&sums)[Down][Across][4],
                                                  int row, int column) {
    row += threadIdx.x % 32 / 4;
    column += threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < Down * Across * 4; ++i) {
      const int down = i / 4 / Across, across = i / 4 % Across;
      *result.at(row + 16 * down + i / 2 % 2 * 8, column + 8 * across + i % 2) = sums[down][across][i % 4];
    }
  }
};
