// y = activation(normalised(x) * scale + bias), in f64.
#include "../common/device/reference.cuh"
#include "kinds.cuh"

using kinds::Kind;
using reference::Index;

/// In each row, a set is some of the columns at some of the inner places.
struct Sets {
  Index columns = KIND == Kind::group ? COLUMNS / GROUPS : COLUMNS;
  Index places = KIND == Kind::group ? INNER : 1;
  Index in_row = KIND == Kind::group ? GROUPS : INNER;
};

__device__ inline Index element_index(Index row, Index column, Index place) {
  return NHWC ? (row * INNER + place) * COLUMNS + column : (row * COLUMNS + column) * INNER + place;
}

template <class In, class Visit>
__device__ void for_each_in_set(const In* x, Index set, Visit visit) {
  const Sets sets;
  const Index row = set / sets.in_row, within = set % sets.in_row;
  const Index column = KIND == Kind::group ? within * sets.columns : 0,
              place = KIND == Kind::group ? 0 : within;
  for (Index c = 0; c < sets.columns; ++c) {
    for (Index p = 0; p < sets.places; ++p)
      visit(reference::widen(x[element_index(row, column + c, place + p)]));
  }
}

/// For each set: the mean and the standard deviation, or the largest element and the sum of exponentials.
template <class In>
__global__ void norm_reference_statistics(Index rows, const In* x, double* statistics) {
  const Sets sets;
  const auto size = static_cast<double>(sets.columns * sets.places);
  for (Index set = reference::thread_index(); set < rows * sets.in_row; set += reference::thread_count()) {
    double centre = 0, spread = 0;
    if (KIND == Kind::softmax || KIND == Kind::log_softmax) {
      centre = -1e300;
      for_each_in_set(x, set, [&](double value) { centre = fmax(centre, value); });
      for_each_in_set(x, set, [&](double value) { spread += exp(value - centre); });
    } else {
      if (KIND != Kind::rms) for_each_in_set(x, set, [&](double value) { centre += value; });
      centre /= size;
      for_each_in_set(x, set, [&](double value) { spread += (value - centre) * (value - centre); });
      spread = sqrt(spread / size + EPSILON);
    }
    statistics[2 * set] = centre;
    statistics[2 * set + 1] = spread;
  }
}

template <class In, reference::Activation Last>
__global__ void norm_reference(Index rows,
                               const In* x,      // [rows, COLUMNS, INNER], or [rows, INNER, COLUMNS]
                               const In* scale,  // [COLUMNS], or null
                               const In* bias,   // [COLUMNS], or null
                               const double* statistics, float* y) {
  using namespace reference;
  const Sets sets;
  for (Index task = thread_index(); task < rows * COLUMNS * INNER; task += thread_count()) {
    const Index place = task % INNER, column = task / INNER % COLUMNS, row = task / INNER / COLUMNS;
    const Index set = row * sets.in_row + (KIND == Kind::group ? column / sets.columns : place);
    const Index i = element_index(row, column, place);
    const double shifted = widen(x[i]) - statistics[2 * set], spread = statistics[2 * set + 1];
    double value = shifted / spread;
    if (KIND == Kind::softmax) value = exp(shifted) / spread;
    if (KIND == Kind::log_softmax) value = shifted - log(spread);
    if (scale) value *= widen(scale[column]);
    if (bias) value += widen(bias[column]);
    y[i] = static_cast<float>(activate(Last, value));
  }
}
