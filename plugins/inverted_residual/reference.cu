// The block, layer by layer in f64. Hidden values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"

namespace reference {

#ifdef STEM_SIZE
template <class Stored, int Hidden>
__global__ void stem_reference(Index batch,
                               const Stored* x,     // [batch, IMAGE_H, IMAGE_W, CHANNELS], or nchw
                               const Stored* w,     // [Hidden, STEM_SIZE, STEM_SIZE, CHANNELS]
                               const Stored* bias,  // [Hidden]
                               float* y) {          // [batch, HEIGHT, WIDTH, Hidden]
  for (Index task = thread_index(); task < batch * HEIGHT * WIDTH * Hidden; task += thread_count()) {
    const Index unit = task % Hidden, column = task / Hidden % WIDTH;
    const Index row = task / Hidden / WIDTH % HEIGHT, image = task / Hidden / WIDTH / HEIGHT;
    double sum = widen(bias[unit]);
    for (Index tap = 0; tap < STEM_SIZE * STEM_SIZE; ++tap) {
      const Index in_row = row * STEM_STRIDE + tap / STEM_SIZE - STEM_TOP;
      const Index in_column = column * STEM_STRIDE + tap % STEM_SIZE - STEM_LEFT;
      if (in_row < 0 || in_row >= IMAGE_H || in_column < 0 || in_column >= IMAGE_W) continue;
      for (Index c = 0; c < CHANNELS; ++c) {
        const Index at = STEM_PLANAR ? ((image * CHANNELS + c) * IMAGE_H + in_row) * IMAGE_W + in_column
                                     : ((image * IMAGE_H + in_row) * IMAGE_W + in_column) * CHANNELS + c;
        sum += widen(x[at]) * widen(w[(unit * STEM_SIZE * STEM_SIZE + tap) * CHANNELS + c]);
      }
    }
    y[task] = rounded_as<Stored>(activate(Activation::ACTIVATION, sum));
  }
}
#endif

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
