// The two layers in f64. The filter's outputs are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"

namespace reference {

template <class Weight>
__global__ void normalise_reference(Index batch,
                                    const float* x,       // [batch, OUT_H, OUT_W, CHANNELS]
                                    const Weight* scale,  // [CHANNELS]
                                    const Weight* bias,   // [CHANNELS]
                                    float* y) {           // Like x.
  for (Index pixel = thread_index(); pixel < batch * OUT_H * OUT_W; pixel += thread_count()) {
    const float* values = x + pixel * CHANNELS;
    double sum = 0, squares = 0;
    for (Index c = 0; c < CHANNELS; ++c) sum += values[c];
    const double mean = sum / CHANNELS;
    for (Index c = 0; c < CHANNELS; ++c) squares += (values[c] - mean) * (values[c] - mean);
    const double deviation = sqrt(squares / CHANNELS + EPSILON);
    for (Index c = 0; c < CHANNELS; ++c)
      y[pixel * CHANNELS + c] =
          static_cast<float>((values[c] - mean) / deviation * widen(scale[c]) + widen(bias[c]));
  }
}

}  // namespace reference
