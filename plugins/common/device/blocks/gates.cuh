// The two small layers of squeeze-and-excite, from the sums of an image's channels to their gates.
#pragma once

#include "common/device/blocks/values.cuh"

constexpr int image_pixels = OUT_H * OUT_W, squeeze_chunks = ceil_div(SQUEEZE, 8);
constexpr int excite_pitch = 16 * squeeze_chunks + 16, excite_bytes = 16 * STEPS * excite_pitch;

/// The block sums `term(row, i)` over the `Terms` of each row, in a fixed order, and calls `take(row, sum)`.
template <int Rows, int Terms, int Threads, class Term, class Taker>
__device__ __forceinline__ void sum_rows(Term term, Taker take) {
  constexpr int lanes = lanes_for_row(Rows, Terms, Threads);
#pragma unroll 1
  for (int first = 0; first < Rows; first += Threads / lanes) {
    const int row = first + threadIdx.x / lanes;
    float sum = 0;
#pragma unroll 8
    for (int i = 0; i < Terms; i += lanes)
      if (row < Rows && i + threadIdx.x % lanes < Terms) sum += term(row, i + threadIdx.x % lanes);
    sum = sum_over_lanes<lanes>(sum);
    if (row < Rows && threadIdx.x % lanes == 0) take(row, sum);
  }
}

/// Of 8 weights and 8 values in f32.
__device__ __forceinline__ float dot(const char* weights, const char* values) {
  const auto w = as<Chunk>(weights);
  const auto v = as<Packet<float, 8>>(values);
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) sum = fmaf(to_float(w.at[i]), v.at[i], sum);
  return sum;
}

/// Each channel's row of weights is padded to whole chunks, and followed by a chunk that starts with its
/// bias.
template <int Hidden>
__global__ void pack_excitation(int length, const DTYPE* w, const DTYPE* bias, DTYPE* packed) {
  for_each_in_grid(length, [&](int i) {
    const int channel = i / (8 * squeeze_chunks + 8), term = i % (8 * squeeze_chunks + 8);
    packed[i] = from_float<DTYPE>(0);
    if (channel < Hidden && term < SQUEEZE) packed[i] = w[channel * SQUEEZE + term];
    if (channel < Hidden && term == 8 * squeeze_chunks) packed[i] = bias[channel];
  });
}

/// The block starts to copy the squeeze's weights for so many `Slices`, as [SQUEEZE][16 * Slices].
template <int Slices, int Threads>
__device__ __forceinline__ void copy_squeeze_weights(char* to, const DTYPE* w, int first_slice) {
  for_each_in_block<SQUEEZE * 2 * Slices, Threads>([&](unsigned i) {
    const int channel = 16 * first_slice + i % (2 * Slices) * 8;
    copy_async<16>(to + 16 * i, w + i / (2 * Slices) * HIDDEN + smaller(channel, HIDDEN - 8),
                   channel < HIDDEN);
  });
}

/// The squeezed values are kept in f32, padded with zeros to whole chunks. They start as the biases.
template <int Threads>
__device__ __forceinline__ void start_squeezed(char* squeezed, const DTYPE* bias) {
  for_each_in_block<8 * squeeze_chunks, Threads>(
      [&](int i) { as<float>(squeezed + 4 * i) = i < SQUEEZE ? to_float(bias[i]) : 0.0f; });
}

/// `sum` is over the whole image.
__device__ __forceinline__ void finish_squeezed(char* squeezed, int row, float sum) {
  float& value = as<float>(squeezed + 4 * row);
  value = to_float(
      from_float<DTYPE>(activate<Activation::SQUEEZE_ACTIVATION>(fmaf(sum, 1.0f / image_pixels, value))));
}

/// Of the channels that the block projects.
template <int Threads>
__device__ __forceinline__ void find_gates(char* gates, const char* weights, const char* squeezed) {
  sum_rows<16 * STEPS, squeeze_chunks, Threads>(
      [&](int row, int chunk) {
        return dot(weights + row * excite_pitch + 16 * chunk, squeezed + 32 * chunk);
      },
      [&](int row, float sum) {
        const float bias = to_float(as<DTYPE>(weights + row * excite_pitch + 16 * squeeze_chunks));
        as<DTYPE>(gates + 2 * row) = from_float<DTYPE>(activate<Activation::GATE_ACTIVATION>(sum + bias));
      });
}
