// The updates of the weights. Each sums over the batch in a fixed order, so a run can be repeated bit for
// bit.
#include <mma.h>

#include "step.cuh"

// The launch bounds ask for one block on an SM, which leaves a thread the registers to have all its loads in
// flight.
constexpr int kThreads = 256, kWarps = kThreads / kWarp;

// ---- The second layer: a block takes a class, and its warps divide the batch

template <class T>
__device__ void update_class(int c, const T* h, const float* dz, const float* rates, float* w2, float* b2) {
  __shared__ Quad<float> of_weights[kWarps][kWarp];
  __shared__ float of_bias[kWarps];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp, unit = threadIdx.x;
  float* const mine = unit < kHidden ? w2 + c * kHidden + unit : b2 + c;
  const float old = unit <= kHidden ? *mine : 0, rate = rates[c];

  constexpr int kRows = kBatch / kWarps;
  Quad<T> units[kRows];
  float gradients[kRows];
#pragma unroll
  for (int turn = 0; turn < kRows; ++turn) {
    const int row = turn * kWarps + warp;
    units[turn] = load_quad(h + row * kHidden + 4 * lane);
    gradients[turn] = dz[row * kScores + c];
  }

  float sums[4] = {}, total = 0;
#pragma unroll
  for (int turn = 0; turn < kRows; ++turn) {
    for (int i = 0; i < 4; ++i) sums[i] += gradients[turn] * units[turn][i];
    total += gradients[turn];
  }
  store_quad(of_weights[warp][lane].at, sums);
  if (lane == 0) of_bias[warp] = total;
  __syncthreads();

  if (unit > kHidden) return;
  float sum = 0;
  for (int part = 0; part < kWarps; ++part)
    sum += unit < kHidden ? of_weights[part][unit / 4][unit % 4] : of_bias[part];
  *mine = old - rate * sum / kBatch;
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    update_head(const T* h, const float* dz, const float* rates, float* w2, float* b2) {
  take_turn();
  update_class(blockIdx.x, h, dz, rates, w2, b2);
}

// ---- The first layer: a block takes a square tile, and holds the whole batch of both factors

constexpr int kTile = 32, kTileQuads = kTile / 4, kTilesAcross = kInputs / kTile;
static_assert(kInputs % kTile == 0 && kTile * kTileQuads == kThreads, "a thread updates four weights");

template <class T>
struct alignas(128) Tile {
  static constexpr int kPitch = sizeof(T) == 2 ? kTile + 8 : kTile;  // The padding avoids bank conflicts.
  static constexpr int kParts = sizeof(T) == 2 ? 2 : 4;              // Of the batch, summed side by side.

  T dh[kBatch][kPitch], x[kBatch][kPitch];
  float sums[kParts][kTile][kTile];
};
static_assert(sizeof(Tile<float>) == 49152 && sizeof(Tile<__half>) == 28672, "step.toml has these sizes");

template <class T>
__device__ void load_factors(Tile<T>& tile, const T* dh, const T* x) {
  constexpr int kVector = sizeof(uint4) / sizeof(T), kAcross = kTile / kVector, kDown = kThreads / kAcross;
  const int row = threadIdx.x / kAcross, column = threadIdx.x % kAcross * kVector;
  uint4 of_dh[kBatch / kDown], of_x[kBatch / kDown];
#pragma unroll
  for (int i = 0; i < kBatch / kDown; ++i) {
    of_dh[i] = *reinterpret_cast<const uint4*>(dh + (row + i * kDown) * kHidden + column);
    of_x[i] = *reinterpret_cast<const uint4*>(x + (row + i * kDown) * kInputs + column);
  }
#pragma unroll
  for (int i = 0; i < kBatch / kDown; ++i) {
    *reinterpret_cast<uint4*>(&tile.dh[row + i * kDown][column]) = of_dh[i];
    *reinterpret_cast<uint4*>(&tile.x[row + i * kDown][column]) = of_x[i];
  }
}

/// A thread has 4 x 4 sums over a part of the batch.
__device__ inline void multiply(Tile<float>& tile) {
  constexpr int kRows = kBatch / Tile<float>::kParts;
  const int part = threadIdx.x / (kTileQuads * kTileQuads);
  const int down = threadIdx.x / kTileQuads % kTileQuads * 4, across = threadIdx.x % kTileQuads * 4;
  float sums[4][4] = {};
#pragma unroll 8
  for (int turn = 0; turn < kRows; ++turn) {
    const int row = part * kRows + turn;
    const Quad<float> dh = load_quad(&tile.dh[row][down]), x = load_quad(&tile.x[row][across]);
    for (int j = 0; j < 4; ++j) {
      for (int i = 0; i < 4; ++i) sums[j][i] += dh[j] * x[i];
    }
  }
  for (int j = 0; j < 4; ++j) store_quad(&tile.sums[part][down + j][across], sums[j]);
}

/// A warp has 16 x 16 sums over a part of the batch, on tensor cores.
__device__ inline void multiply(Tile<__half>& tile) {
  namespace wmma = nvcuda::wmma;
  constexpr int kSide = 16, kRows = kBatch / Tile<__half>::kParts, kPitch = Tile<__half>::kPitch;
  const int warp = threadIdx.x / kWarp, part = warp / 4, down = warp / 2 % 2 * kSide,
            across = warp % 2 * kSide;
  wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, __half, wmma::col_major> dh;
  wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, __half, wmma::row_major> x;
  wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float> sums;
  wmma::fill_fragment(sums, 0.0F);
#pragma unroll
  for (int turn = 0; turn < kRows / kSide; ++turn) {
    const int row = part * kRows + turn * kSide;
    wmma::load_matrix_sync(dh, &tile.dh[row][down], kPitch);
    wmma::load_matrix_sync(x, &tile.x[row][across], kPitch);
    wmma::mma_sync(sums, dh, x, sums);
  }
  wmma::store_matrix_sync(&tile.sums[part][down][across], sums, kTile, wmma::mem_row_major);
}

/// `w1_half` gets the new weights too, unless it is null.
template <class T>
__device__ void update_tile(int place, const T* x, const T* dh, const float* rates, float* w1,
                            __half* w1_half = nullptr) {
  extern __shared__ __align__(128) unsigned char shared[];
  Tile<T>& tile = *reinterpret_cast<Tile<T>*>(shared);
  const int top = place / kTilesAcross * kTile, left = place % kTilesAcross * kTile;
  const int down = threadIdx.x / kTileQuads, across = threadIdx.x % kTileQuads * 4;
  const int mine = (top + down) * kInputs + left + across;
  const Quad<float> old = load_quad(w1 + mine);
  const float rate = rates[top + down];

  load_factors(tile, dh + top, x + left);
  __syncthreads();
  multiply(tile);
  __syncthreads();

  float sums[4] = {}, updated[4];
  for (const auto& part : tile.sums) {
    const Quad<float> terms = load_quad(&part[down][across]);
    for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  }
  for (int i = 0; i < 4; ++i) updated[i] = old[i] - rate * sums[i] / kBatch;
  store_quad(w1 + mine, updated);
  if (w1_half != nullptr) store_quad(w1_half + mine, updated);
}

// ---- Both layers in one launch. They do not depend on each other, so their blocks run side by side.

template <class T, class... Copy>
__global__ void __launch_bounds__(kThreads, 1)
    update_all(const T* x, const T* dh, const T* h, const float* dz, const float* rates, float* w1, float* w2,
               float* b2, Copy*... w1_half) {
  take_turn();
  if (blockIdx.x < kScores) {
    update_class(blockIdx.x, h, dz, rates, w2, b2);
  } else {
    update_tile(blockIdx.x - kScores, x, dh, rates, w1, w1_half...);
  }
}
