// y = max_pool(activation(epilogue(conv(x, w) + bias))), in f64.
#include "../common/device/reference.cuh"

/// The offset of [n, c, row, column] in a tensor of [any, channels, rows, columns], in either layout.
__device__ inline reference::Index offset_of(reference::Index n, reference::Index c, reference::Index row,
                                             reference::Index column, reference::Index channels,
                                             reference::Index rows, reference::Index columns,
                                             bool is_nhwc = NHWC) {
  return is_nhwc ? ((n * rows + row) * columns + column) * channels + c
                 : ((n * channels + c) * rows + row) * columns + column;
}

/// A thread sums several filters of one group at once, so that it reads each input once for all of them.
constexpr int band = 16;

/// Adds to `sums` those of `count` filters, from `first` on.
template <class In>
__device__ void convolve(const In* x, const In* w, reference::Index image, reference::Index first,
                         reference::Index count, reference::Index row, reference::Index column,
                         double (&sums)[band]) {
  using namespace reference;
  const Index group_channels = CHANNELS / GROUPS, group = first / (FILTERS / GROUPS);
  for (Index r = 0; r < FILTER_H; ++r) {
    for (Index s = 0; s < FILTER_W; ++s) {
      const Index in_row = row * STRIDE_H + r * DILATION_H - PAD_TOP;
      const Index in_column = column * STRIDE_W + s * DILATION_W - PAD_LEFT;
      if (in_row < 0 || in_row >= HEIGHT || in_column < 0 || in_column >= WIDTH) continue;
      for (Index c = 0; c < group_channels; ++c) {
        const Index channel = group * group_channels + c;
        const double input =
            widen(x[offset_of(image, channel, in_row, in_column, CHANNELS, HEIGHT, WIDTH, X_NHWC)]);
        for (int f = 0; f < band; ++f) {
          if (f < count)
            sums[f] += input * widen(w[offset_of(first + f, c, r, s, group_channels, FILTER_H, FILTER_W)]);
        }
      }
    }
  }
}

template <class In, class Bias, reference::Activation Kind, class Finish = const Bias*>
__global__ void conv2d_reference(
    reference::Index batch,
    const In* x,                                  // [batch, CHANNELS, HEIGHT, WIDTH]
    const In* w,                                  // [FILTERS, CHANNELS / GROUPS, FILTER_H, FILTER_W]
    typename reference::Just<Finish>::Type bias,  // [FILTERS], null, or an Epilogue
    float* y) {                                   // [batch, FILTERS, OUT_H, OUT_W]
  using namespace reference;
  const Index group_filters = FILTERS / GROUPS, group_bands = (group_filters + band - 1) / band;
  const Index bands = GROUPS * group_bands;
  for (Index task = thread_index(); task < batch * bands * OUT_H * OUT_W; task += thread_count()) {
    const Index out_column = task % OUT_W, out_row = task / OUT_W % OUT_H;
    const Index own_band = task / OUT_W / OUT_H % bands, image = task / OUT_W / OUT_H / bands;
    const Index before = own_band % group_bands * band,
                first = own_band / group_bands * group_filters + before;
    const Index count = group_filters - before < band ? group_filters - before : band;

    double best[band];
    for (double& value : best) value = -1e300;
    for (Index i = 0; i < POOL_H; ++i) {
      for (Index j = 0; j < POOL_W; ++j) {
        const Index row = out_row * POOL_STRIDE_H + i - POOL_PAD_TOP;
        const Index column = out_column * POOL_STRIDE_W + j - POOL_PAD_LEFT;
        if (row < 0 || row >= CONV_H || column < 0 || column >= CONV_W) continue;
        double sums[band] = {};
        convolve(x, w, image, first, count, row, column, sums);
        for (int f = 0; f < band; ++f) {
          if (f >= count) continue;
          const Place place{.output = offset_of(image, first + f, row, column, FILTERS, CONV_H, CONV_W),
                            .row = (image * CONV_H + row) * CONV_W + column,
                            .channel = first + f,
                            .image_channel = image * FILTERS + first + f};
          const double value = activate(Kind, finish(sums[f], bias, place));
          if (value > best[f] || value != value) best[f] = value;  // A NaN wins, as in PyTorch.
        }
      }
    }
    for (int f = 0; f < band; ++f) {
      if (f < count)
        y[offset_of(image, first + f, out_row, out_column, FILTERS, OUT_H, OUT_W)] =
            static_cast<float>(best[f]);
    }
  }
}
