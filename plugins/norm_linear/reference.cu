// The norm and the projection in f64. The normalised values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"

namespace reference {

template <class Element>
__global__ void normalise_reference(Index rows,
                                    const Element* x,                           // [rows, CHANNELS]
                                    const Element* scale, const Element* bias,  // [CHANNELS]
                                    float* h) {                                 // [rows, CHANNELS]
  for (Index row = thread_index(); row < rows; row += thread_count()) {
    const Index first = row * CHANNELS;
    double mean = 0, variance = 0;
    for (Index k = 0; k < CHANNELS && !IS_RMS; ++k) mean += widen(x[first + k]);
    mean /= CHANNELS;
    for (Index k = 0; k < CHANNELS; ++k)
      variance += (widen(x[first + k]) - mean) * (widen(x[first + k]) - mean);
    const double deviation = sqrt(variance / CHANNELS + EPSILON);
    for (Index k = 0; k < CHANNELS; ++k)
      h[first + k] =
          rounded_as<Element>((widen(x[first + k]) - mean) / deviation * widen(scale[k]) + widen(bias[k]));
  }
}

template <class Element>
__global__ void project_reference(Index rows, const float* h, const Element* w,
                                  const Element* bias,  // [FILTERS, CHANNELS], [FILTERS]
                                  const Element* up_w, const Element* up_bias,   // The same, or null
                                  const Element* cosines, const Element* sines,  // [period, ANGLES], or null
                                  float* y) {                                    // [rows, FILTERS]
  for (Index task = thread_index(); task < rows * FILTERS; task += thread_count()) {
    const Index row = task / FILTERS, column = task % FILTERS;
    const auto sum_of = [&](const Element* weights, const Element* offsets, Index unit) {
      double sum = widen(offsets[unit]);
      for (Index k = 0; k < CHANNELS; ++k)
        sum += widen(h[row * CHANNELS + k]) * widen(weights[unit * CHANNELS + k]);
      return sum;
    };
    double value = activate(Activation::ACTIVATION, sum_of(w, bias, column));
    if (GATED) value *= sum_of(up_w, up_bias, column);
    if (column < ROTATED) {
      const Index half = HEAD_SIZE / 2, period = PERIOD > 0 ? PERIOD : rows;
      const Index angle = row % period * ANGLES + column % ANGLES;
      const double turned =
          column % HEAD_SIZE < half ? -sum_of(w, bias, column + half) : sum_of(w, bias, column - half);
      value = value * widen(cosines[angle]) + turned * widen(sines[angle]);
    }
    y[task] = static_cast<float>(value);
  }
}

}  // namespace reference
