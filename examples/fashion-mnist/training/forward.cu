// From the hidden layer to the loss, and back to the hidden layer's gradient.
#include "step.cuh"

// ---- The head. A warp takes a row, and keeps the second layer's weights in registers for both directions

/// `load_units` gives the lane's hidden units from their index.
template <class T, class Load>
__device__ void run_head(Load load_units, const float* w2, const float* b2, const int* labels, T* dh,
                         float* dz, float* loss) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
  take_turn();

  // Load everything at once, so that the kernel waits for memory only once.
  const int label = labels[row];
  Quad<float> weights[kScores];
  float z[kScores];
#pragma unroll
  for (int c = 0; c < kScores; ++c) {
    weights[c] = load_quad(w2 + c * kHidden + 4 * lane);
    z[c] = lane == 0 ? b2[c] : 0;
  }
  const Quad<T> units = load_units(row * kHidden + 4 * lane);

  // The scores, in every lane.
#pragma unroll
  for (int c = 0; c < kScores; ++c) {
    for (int i = 0; i < 4; ++i) z[c] += units[i] * weights[c][i];
  }
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    for (float& score : z) score += __shfl_xor_sync(~0U, score, distance);
  }

  // The softmax.
  float most = z[0], total = 0, chosen = 0;
  for (const float score : z) most = fmaxf(most, score);
#pragma unroll
  for (int c = 0; c < kScores; ++c) {
    if (c == label) chosen = z[c];
    z[c] = __expf(z[c] - most);
    total += z[c];
  }

  // The gradients.
  const float share = __fdividef(1, total);
  float of_units[4] = {}, of_score = 0;
#pragma unroll
  for (int c = 0; c < kScores; ++c) {
    const float gradient = z[c] * share - (c == label ? 1.0F : 0.0F);
    if (c == lane) of_score = gradient;
    for (int i = 0; i < 4; ++i) of_units[i] += gradient * weights[c][i];
  }
  for (int i = 0; i < 4; ++i) of_units[i] = units[i] > 0 ? of_units[i] : 0;
  store_quad(dh + row * kHidden + 4 * lane, of_units);
  if (lane < kScores) dz[row * kScores + lane] = of_score;
  if (lane == 0) loss[row] = __logf(total) + (most - chosen);
}

template <class T>
__global__ void head(const T* h, const float* w2, const float* b2, const int* labels, T* dh, float* dz,
                     float* loss) {
  run_head([=](int index) { return load_quad(h + index); }, w2, b2, labels, dh, dz, loss);
}

// ---- The hidden layer in f32. It has too few outputs to fill the GPU, so blocks share each sum. The head
// adds up their parts, which saves the launch that a gemm needs for that.

constexpr int kSide = 32, kParts = 8, kPartQuads = kInputs / kParts / 4;
static_assert(kPartQuads * 4 * kParts == kInputs && kPartQuads % 2 == 1,
              "an odd pitch avoids bank conflicts");

/// A block takes a square tile of one part, and a thread has Rows x 2 of its sums.
template <int Rows>
__global__ void __launch_bounds__(kSide* kSide / 2 / Rows)
    hidden_parts(const float* x, const float* w1, float* parts) {
  constexpr int kThreads = kSide * kSide / 2 / Rows, kQuads = kSide * kPartQuads;
  constexpr int kTurns = (kQuads + kThreads - 1) / kThreads;
  __shared__ Quad<float> images[kQuads], weights[kQuads];
  const int top = blockIdx.x * kSide, left = blockIdx.y * kSide, part = blockIdx.z;
  const auto quad_of = [](int turn) { return min(turn * kThreads + int(threadIdx.x), kQuads - 1); };
  const auto source = [=](const float* matrix, int first_row, int quad) {
    return matrix + (first_row + quad / kPartQuads) * kInputs + 4 * (part * kPartQuads + quad % kPartQuads);
  };

  // Only the images come from DRAM. A prefetch reads nothing, so it need not wait for its turn.
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(source(x, top, quad_of(turn))));
  take_turn();

  Quad<float> of_x[kTurns], of_w1[kTurns];
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    of_x[turn] = load_quad(source(x, top, quad_of(turn)));
    of_w1[turn] = load_quad(source(w1, left, quad_of(turn)));
  }
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    if (const int quad = turn * kThreads + threadIdx.x; quad < kQuads)
      images[quad] = of_x[turn], weights[quad] = of_w1[turn];
  }
  __syncthreads();

  // A warp's lanes cover 4 rows and 8 units, so that each read of shared memory moves at most 128 bytes.
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int row = warp / 2 * 4 * Rows + lane / 8, unit = warp % 2 * 16 + lane % 8;
  float sums[Rows][2] = {};
#pragma unroll 5
  for (int quad = 0; quad < kPartQuads; ++quad) {
#pragma unroll
    for (int i = 0; i < 2 * Rows; ++i) {
      const Quad<float> a = images[(row + i / 2 * 4) * kPartQuads + quad];
      const Quad<float> b = weights[(unit + i % 2 * 8) * kPartQuads + quad];
      for (int term = 0; term < 4; ++term) sums[i / 2][i % 2] += a[term] * b[term];
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * Rows; ++i)
    parts[(part * kBatch + top + row + i / 2 * 4) * kHidden + left + unit + i % 2 * 8] = sums[i / 2][i % 2];
}

__global__ void head_of_parts(const float* parts, const float* w2, const float* b2, const int* labels,
                              float* h, float* dh, float* dz, float* loss) {
  const auto add_parts = [=](int index) {
    Quad<float> units = {};
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const Quad<float> terms = load_quad(parts + part * kBatch * kHidden + index);
      for (int i = 0; i < 4; ++i) units.at[i] += terms[i];
    }
    for (float& unit : units.at) unit = unit < 0 ? 0 : unit;
    store_quad(h + index, units.at);
    return units;
  };
  run_head(add_parts, w2, b2, labels, dh, dz, loss);
}
