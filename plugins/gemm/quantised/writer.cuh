// Finishes and stores the sums of a strip of 16 columns, straight from a warp's registers. A lane's sums[i]
// belongs to column 2 * (lane / 4) + i / 2 % 2, and to row 8 * (i / 4) + 2 * (lane % 4) + i % 2.
#pragma once

#include "gemm/quantised/finish.cuh"

struct Writer {
  i64 m;
  Finish finish;
  OUT_DTYPE* c;

  /// `threads` share the requests that bring what a tile's epilogue reads into L2.
  __device__ __forceinline__ void expect(i64 first_row, int first_column, int thread, int threads) const {
    if (HAS_BIAS && 16 * thread < smaller(BLOCK_N, N - first_column))
      prefetch_to_l2(finish.bias + first_column + 16 * thread);
    prefetch_operands<Finish::per_output, OUT_DTYPE, BLOCK_N>(finish, first_row * N + first_column, N,
                                                              smaller<i64>(m - first_row, BLOCK_M),
                                                              N - first_column, thread, threads);
  }

  template <int Count>
  __device__ __forceinline__ void store(const float (&sums)[Count], i64 first_row, int first_column) const {
    constexpr int vector = N % 2 == 0 ? 2 : 1;
    const int lane = threadIdx.x % 32;
    const i64 top = first_row + lane % 4 * 2;
    const int rows = smaller<i64>(m - top, 2 * Count);
#pragma unroll
    for (int side = 0; side < 2; side += vector) {
      const int column = first_column + lane / 4 * 2 + side;
      if (column < N) store_columns<vector>(sums, side, top * N + column, column, rows);
    }
  }

 private:
  /// A batch of rows loads its operands before it stores anything, so that those loads overlap.
  template <int Vector, int Count>
  __device__ __forceinline__ void store_columns(const float (&sums)[Count], int side, i64 first, int column,
                                                int rows) const {
    constexpr int lane_rows = Count / 2, batch = OperandValues::count > 2 ? 4 : 8;
    const auto offsets = finish.template offsets<Vector>(column);
    const auto row_of = [](int i) { return 8 * (i / 2) + i % 2; };
#pragma unroll
    for (int start = 0; start < lane_rows; start += batch) {
      OperandValues operands[batch][Vector] = {};
#pragma unroll
      for (int i = start; i < smaller(start + batch, lane_rows); ++i) {
        if (row_of(i) < rows) finish.load(operands[i - start], first + i64{N} * row_of(i));
      }
#pragma unroll
      for (int i = start; i < smaller(start + batch, lane_rows); ++i) {
        const auto output = [&](int j) {
          return finish(sums[i / 2 * 4 + 2 * (side + j) + i % 2], to_float(offsets.at[j]), 1,
                        operands[i - start][j]);
        };
        OUT_DTYPE* const to = c + first + i64{N} * row_of(i);
        if constexpr (Vector == 2) {
          store_global_packet_if(row_of(i) < rows, to, pair_from_floats<OUT_DTYPE>(output(0), output(1)));
        } else if (row_of(i) < rows) {
          *to = from_float<OUT_DTYPE>(output(0));
        }
      }
    }
  }
};
