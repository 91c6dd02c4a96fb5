// A block evaluates a tile in packets along the axis ACROSS, on which an input is contiguous. The tile passes
// through shared memory, and is written in packets along y's last axis.
using Index = int;

#include "common/device/overlap.cuh"
#include "pointwise/evaluate.cuh"

static_assert(side(ACROSS) % READ_VECTOR == 0 && TILE_ROWS % READ_VECTOR == 0,
              "a packet lies within a column");
static_assert(side(last_axis) % VECTOR == 0 && TILE_COLUMNS % VECTOR == 0, "a packet lies within a row");

constexpr int rows = side(ACROSS), columns = side(last_axis);

/// An odd number of words for each row spreads a column over the banks.
constexpr int per_word = 4 / sizeof(DTYPE), pitch = (ceil_div(TILE_COLUMNS, per_word) | 1) * per_word;
using Tile = DTYPE[TILE_ROWS][pitch];

/// Past y's edges it reads the last packet again, which takes no branch.
__device__ __forceinline__ void fill(Tile& tile, const Buffers& buffers, const Place& corner) {
  constexpr unsigned per_column = TILE_ROWS / READ_VECTOR, packets = per_column * TILE_COLUMNS;
  constexpr int turns = ceil_div(packets, THREADS);
  Values<READ_VECTOR> values[turns];
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const unsigned packet = smaller(turn * THREADS + threadIdx.x, packets - 1);
    Place place = corner;
    place.at[ACROSS] =
        smaller<int>(corner.at[ACROSS] + packet % per_column * READ_VECTOR, rows - READ_VECTOR);
    place.at[last_axis] = smaller<int>(corner.at[last_axis] + packet / per_column, columns - 1);
    values[turn] = evaluate<READ_VECTOR, ACROSS>(buffers, place);
  }
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const unsigned packet = turn * THREADS + threadIdx.x;
    const auto elements = narrowed<DTYPE>(values[turn]);
    if (packet >= packets) break;
#pragma unroll
    for (int i = 0; i < READ_VECTOR; ++i)
      tile[packet % per_column * READ_VECTOR + i][packet / per_column] = elements.at[i];
  }
}

__device__ __forceinline__ void drain(const Tile& tile, DTYPE* y, const Place& corner) {
  constexpr unsigned per_row = TILE_COLUMNS / VECTOR, packets = per_row * TILE_ROWS;
  int first = corner.item, row_stride = 1;
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    first = first * static_cast<int>(side(axis)) + corner.at[axis];
    if (axis > ACROSS) row_stride *= static_cast<int>(side(axis));
  }
#pragma unroll
  for (unsigned done = 0; done < packets; done += THREADS) {
    const unsigned packet = done + threadIdx.x;
    const int row = packet / per_row, column = packet % per_row * VECTOR;
    if (packet >= packets || row >= rows - corner.at[ACROSS] || column >= columns - corner.at[last_axis])
      continue;
    Packet<DTYPE, VECTOR> elements;
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) elements.at[i] = tile[row][column + i];
    store_global_packet(y + (first + row * row_stride + column), elements);
  }
}

__global__ void __launch_bounds__(THREADS) pointwise_transpose(i64 /*batch*/, Buffers buffers, DTYPE* y) {
  alignas(4) __shared__ Tile tile;
  const Place corner = place_number(blockIdx.x, [](int axis) {
    return axis == last_axis ? TILE_COLUMNS : axis == ACROSS ? TILE_ROWS : 1;
  });
  wait_for_previous_kernel();
  fill(tile, buffers, corner);
  __syncthreads();
  drain(tile, y, corner);
}
