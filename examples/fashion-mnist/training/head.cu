// From the hidden layer to the loss, and back to the hidden layer's gradient. A warp takes a row, and keeps
// the second layer's weights in registers for both directions.
#include "step.cuh"

template <class T>
__global__ void head(const T* h, const float* w2, const float* b2, const int* labels, T* dh, float* dz,
                     float* loss) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
  take_turn();

  // Load everything at once, so that the kernel waits for memory only once.
  const Quad<T> units = load_quad(h + row * kHidden + 4 * lane);
  const int label = labels[row];
  Quad<float> weights[kScores];
  float z[kScores];
#pragma unroll
  for (int c = 0; c < kScores; ++c) {
    weights[c] = load_quad(w2 + c * kHidden + 4 * lane);
    z[c] = lane == 0 ? b2[c] : 0;
  }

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
