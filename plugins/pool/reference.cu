// The largest or the mean of each window, in f64.
#include "../common/device/reference.cuh"

template <class In>
__global__ void pool_reference(reference::Index batch,
                               const In* x,  // [batch, CHANNELS, HEIGHT, WIDTH], or with CHANNELS last
                               float* y) {   // [batch, CHANNELS, OUT_H, OUT_W], likewise
  using namespace reference;
  for (Index i = thread_index(); i < batch * CHANNELS * OUT_H * OUT_W; i += thread_count()) {
    const Index pixel = NHWC ? i / CHANNELS : i, out_x = pixel % OUT_W, out_y = pixel / OUT_W % OUT_H;
    const Index image = i / OUT_W / OUT_H / CHANNELS, channel = (NHWC ? i : i / OUT_W / OUT_H) % CHANNELS;
    double sum = 0, largest = 0, pixels = 0, padding = 0;
    for (Index tap_y = 0; tap_y < SIZE_H; ++tap_y) {
      for (Index tap_x = 0; tap_x < SIZE_W; ++tap_x) {
        const Index row = out_y * STRIDE_H + tap_y * DILATION_H - PAD_TOP;
        const Index column = out_x * STRIDE_W + tap_x * DILATION_W - PAD_LEFT;
        if (row < 0 || row >= HEIGHT || column < 0 || column >= WIDTH) {
          if (row < HEIGHT + PAD_BOTTOM && column < WIDTH + PAD_RIGHT) ++padding;
          continue;
        }
        const double value = widen(x[NHWC ? ((image * HEIGHT + row) * WIDTH + column) * CHANNELS + channel
                                          : ((image * CHANNELS + channel) * HEIGHT + row) * WIDTH + column]);
        sum += value;
        if (pixels++ == 0 || value > largest || value != value) largest = value;
      }
    }
    y[i] = static_cast<float>(IS_MAX ? largest : sum / (COUNTS_PADDING ? pixels + padding : pixels));
  }
}
