// One launch for the filter, and one for the norm.
#include "common/device/blocks/naive.cuh"

template <class Element>
__global__ void naive_normalise(i64 batch, const Element* x, const Element* scale, const Element* bias,
                                Element* y) {
  for_each_in_grid(batch * OUT_H * OUT_W, [&](i64 pixel) {
    const auto value = [&](int channel) { return to_float(x[pixel * CHANNELS + channel]); };
    float sum = 0, squares = 0;
#pragma unroll 4
    for (int c = 0; c < CHANNELS; ++c) sum += value(c);
    const float mean = sum / CHANNELS;
#pragma unroll 4
    for (int c = 0; c < CHANNELS; ++c) squares = fmaf(value(c) - mean, value(c) - mean, squares);
    const float factor = rsqrtf(squares / CHANNELS + static_cast<float>(EPSILON));
#pragma unroll 4
    for (int c = 0; c < CHANNELS; ++c)
      y[pixel * CHANNELS + c] =
          from_float<Element>(fmaf((value(c) - mean) * factor, to_float(scale[c]), to_float(bias[c])));
  });
}
