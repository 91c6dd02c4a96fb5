// The block, layer by layer in f64. Hidden values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"

namespace reference {

template <int Channels>
__global__ void mean_reference(Index batch,
                               const float* values,  // [batch, OUT_H, OUT_W, Channels]
                               float* means) {       // [batch, Channels]
  const Index pixels = Index{OUT_H} * OUT_W;
  for (Index task = thread_index(); task < batch * Channels; task += thread_count()) {
    double sum = 0;
    for (Index pixel = 0; pixel < pixels; ++pixel)
      sum += values[(task / Channels * pixels + pixel) * Channels + task % Channels];
    means[task] = static_cast<float>(sum / static_cast<double>(pixels));
  }
}

template <class Stored, int Channels>
__global__ void gate_reference(Index batch,
                               const float* gates,  // [batch, Channels]
                               float* values) {     // [batch, OUT_H, OUT_W, Channels]
  const Index image_length = Index{OUT_H} * OUT_W * Channels;
  for (Index task = thread_index(); task < batch * image_length; task += thread_count())
    values[task] =
        rounded_as<Stored>(widen(values[task]) * gates[task / image_length * Channels + task % Channels]);
}

}  // namespace reference
