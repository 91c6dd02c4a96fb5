// One launch for the norm, with a thread for each row, and one with a warp for each output.
#include "common/device/activation.cuh"
#include "common/device/numeric.cuh"

template <class Element>
__global__ void naive_normalise(i64 rows, const Element* x, const Element* scale, const Element* bias,
                                Element* h) {
  for_each_in_grid(rows, [&](i64 row) {
    const Element* const own = x + row * CHANNELS;
    float mean = 0, variance = 0;
    for (int k = 0; k < CHANNELS && !IS_RMS; ++k) mean += to_float(own[k]);
    mean /= CHANNELS;
    for (int k = 0; k < CHANNELS; ++k) variance += (to_float(own[k]) - mean) * (to_float(own[k]) - mean);
    const float factor = rsqrtf(variance / CHANNELS + static_cast<float>(EPSILON));
    for (int k = 0; k < CHANNELS; ++k)
      h[row * CHANNELS + k] =
          from_float<Element>((to_float(own[k]) - mean) * factor * to_float(scale[k]) + to_float(bias[k]));
  });
}

template <class Element>
__global__ void naive_project(i64 rows, const Element* h, const Element* w, const Element* bias,
                              const Element* up_w, const Element* up_bias, const Element* cosines,
                              const Element* sines, Element* y) {
  const i64 warps = i64{gridDim.x} * blockDim.x / 32, lane = threadIdx.x % 32;
  for (i64 task = (i64{blockIdx.x} * blockDim.x + threadIdx.x) / 32; task < rows * FILTERS; task += warps) {
    const i64 row = task / FILTERS, column = task % FILTERS;
    const auto sum_of = [&](const Element* weights, const Element* offsets, i64 unit) {
      float sum = 0;
#pragma unroll 4
      for (int k = lane; k < CHANNELS; k += 32)
        sum = fmaf(to_float(h[row * CHANNELS + k]), to_float(weights[unit * CHANNELS + k]), sum);
#pragma unroll
      for (int distance = 1; distance < 32; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
      return sum + to_float(offsets[unit]);
    };
    float value = activate<Activation::ACTIVATION>(sum_of(w, bias, column));
    if constexpr (GATED) value *= sum_of(up_w, up_bias, column);
    if (column < ROTATED) {
      const int half = column % HEAD_SIZE < HEAD_SIZE / 2 ? HEAD_SIZE / 2 : -HEAD_SIZE / 2;
      const i64 angle = (PERIOD > 0 ? row % larger(PERIOD, 1) : row) * ANGLES + column % ANGLES;
      value = value * to_float(cosines[angle]) +
              (half > 0 ? -1 : 1) * sum_of(w, bias, column + half) * to_float(sines[angle]);
    }
    if (lane == 0) y[task] = from_float<Element>(value);
  }
}
