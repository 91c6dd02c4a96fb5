// The parts of a step that are no matrix product, with a thread for each row or weight.
// They are the naive kernels with Real = float, and the references with Real = double.
//
// h is the hidden layer and z the scores. dh and dz are the gradients of the batch's summed loss, which f16
// holds well. An update divides them by kBatch.
#include <cuda_fp16.h>

#include "sizes.hpp"

__device__ inline int thread_index() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

/// Turns a row's scores into their gradients, and gives its loss.
template <class Real>
__device__ Real cross_entropy(Real (&z)[kScores], int label) {
  Real most = z[0], total = 0, chosen = 0;
  for (const Real score : z) most = max(most, score);
  for (const Real score : z) total += exp(score - most);
  for (int c = 0; c < kScores; ++c) {
    if (c == label) chosen = z[c];
    z[c] = exp(z[c] - most) / total - (c == label ? 1 : 0);
  }
  return log(total) + most - chosen;
}

template <class Real>
__global__ void plain_loss(const float* scores, const float* b2, const int* labels, float* dz, float* loss) {
  const int row = thread_index();
  Real z[kScores];
  for (int c = 0; c < kScores; ++c) z[c] = Real(scores[row * kScores + c]) + b2[c];
  loss[row] = cross_entropy(z, labels[row]);
  for (int c = 0; c < kScores; ++c) dz[row * kScores + c] = z[c];
}

template <class Real>
__global__ void plain_hidden(const float* x, const float* w1, float* h) {
  const int row = thread_index() / kHidden, j = thread_index() % kHidden;
  Real sum = 0;
  for (int i = 0; i < kInputs; ++i) sum += Real(x[row * kInputs + i]) * w1[j * kInputs + i];
  h[thread_index()] = sum < 0 ? 0 : sum;
}

template <class Real, class T>
__global__ void plain_head(const T* h, const float* w2, const float* b2, const int* labels, T* dh, float* dz,
                           float* loss) {
  const int row = thread_index();
  Real z[kScores];
  for (int c = 0; c < kScores; ++c) {
    z[c] = b2[c];
    for (int j = 0; j < kHidden; ++j) z[c] += Real(float(h[row * kHidden + j])) * w2[c * kHidden + j];
  }
  loss[row] = cross_entropy(z, labels[row]);
  for (int c = 0; c < kScores; ++c) dz[row * kScores + c] = z[c];
  for (int j = 0; j < kHidden; ++j) {
    Real sum = 0;
    for (int c = 0; c < kScores; ++c) sum += z[c] * w2[c * kHidden + j];
    dh[row * kHidden + j] = float(h[row * kHidden + j]) > 0 ? float(sum) : 0.0F;
  }
}

/// A block for each class, and a thread for each hidden unit.
template <class Real, class T>
__global__ void plain_update_head(const T* h, const float* dz, const float* rates, float* w2, float* b2) {
  const int c = blockIdx.x, j = threadIdx.x;
  Real of_weight = 0, of_bias = 0;
  for (int row = 0; row < kBatch; ++row) {
    of_weight += Real(dz[row * kScores + c]) * float(h[row * kHidden + j]);
    of_bias += dz[row * kScores + c];
  }
  w2[c * kHidden + j] -= rates[c] * of_weight / kBatch;
  if (j == 0) b2[c] -= rates[c] * of_bias / kBatch;
}

template <class Real, class T>
__global__ void plain_update_hidden(const T* x, const T* dh, const float* rates, float* w1) {
  const int j = thread_index() / kInputs, i = thread_index() % kInputs;
  Real sum = 0;
  for (int row = 0; row < kBatch; ++row)
    sum += Real(float(dh[row * kHidden + j])) * float(x[row * kInputs + i]);
  w1[thread_index()] -= rates[j] * sum / kBatch;
}

__global__ void plain_round(const float* w1, __half* w1_half) {
  w1_half[thread_index()] = w1[thread_index()];
}
