// y = expression(inputs), in f64. It walks the axes as the config gave them, from a table.
#include "../common/device/formula_reference.cuh"
#include "../common/device/reference.cuh"
#include "forms.cuh"

using namespace forms;
using reference::Index;

enum class Type { f32, f16, bf16, u8, i8, i32, i64 };

struct Side {
  Form form;
  Index length, extent, stride, before;
  Index numerator, denominator;  // Of the scale.
};

struct Input {
  Type type;
  Index item_stride, token_stride;
  Index ahead, offset;  // The offset counts from the start of the item that is so far ahead.
  unsigned fill_bits;
  Coordinates coordinates;
  Rounding rounding;
  int indices;
  Side sides[RANK];
};

struct Pointers {
  const void* at[INPUT_COUNT];
#if MAX_LENGTH > 0
  Index length;
#else
  static constexpr Index length = 1;
#endif
};

struct Point {
  Index item, length, at[RANK];
};

__device__ const Input inputs[] = {INPUTS};

__device__ double element(Type type, const void* buffer, Index i) {
  if (type == Type::f32) return static_cast<const float*>(buffer)[i];
  if (type == Type::f16) return reference::widen(static_cast<const __half*>(buffer)[i]);
  if (type == Type::bf16) return reference::widen(static_cast<const __nv_bfloat16*>(buffer)[i]);
  if (type == Type::u8) return static_cast<const unsigned char*>(buffer)[i];
  if (type == Type::i8) return static_cast<const signed char*>(buffer)[i];
  if (type == Type::i32) return static_cast<const int*>(buffer)[i];
  return static_cast<double>(static_cast<const long long*>(buffer)[i]);
}

/// ONNX's formulas. Each has one division, so a place that is whole or a half comes out exactly.
__device__ double resized(const Side& side, Coordinates mode, double i) {
  const double up = side.numerator, down = side.denominator, length = side.length, extent = side.extent;
  if (mode == Coordinates::asymmetric) return i * down / up;
  if (mode == Coordinates::tf_half_pixel_for_nn) return (i + 0.5) * down / up;
  if (mode == Coordinates::align_corners) return length > 1 ? i * (extent - 1) / (length - 1) : 0;
  if (mode == Coordinates::half_pixel_symmetric) return (i + 0.5 - length / 2) * down / up + (extent - 1) / 2;
  return length > 1 || mode == Coordinates::half_pixel ? (i + 0.5) * down / up - 0.5 : 0;
}

__device__ double nearest(Rounding mode, double place) {
  if (mode == Rounding::floor) return floor(place);
  if (mode == Rounding::ceil) return ceil(place);
  return mode == Rounding::round_prefer_ceil ? floor(place + 0.5) : ceil(place - 0.5);
}

/// Where place `i` of y lies in the input. Only a linear resize gives fractions.
__device__ double position(const Input& input, const Side& side, Index i, double index) {
  const Index last = side.extent - 1;
  i -= side.before;
  double place = static_cast<double>(i);
  if (side.form == Form::wrap) place -= floor(place / side.extent) * side.extent;
  if (side.form == Form::reflect && last > 0) place = fabs(place - rint(place / (2 * last)) * (2 * last));
  if (side.form == Form::linear) place = resized(side, input.coordinates, place);
  if (side.form == Form::nearest) place = nearest(input.rounding, resized(side, input.coordinates, place));
  if (side.form == Form::gather) place = index < 0 ? index + side.extent : index;
  return fmin(fmax(place, 0.0), static_cast<double>(last));
}

__device__ __noinline__ double read(const Input& input, const void* buffer, const Point& point,
                                    double index) {
  // The corners of the cell around the position, with their weights.
  Index places[8] = {(point.item + input.ahead) * (input.item_stride + input.token_stride * point.length) +
                     input.offset};
  double weights[8] = {1};
  int corners = 1;
  for (int axis = 0; axis < RANK; ++axis) {
    const Side& side = input.sides[axis];
    const Index i = point.at[axis];
    if (side.form == Form::constant && (i < side.before || i >= side.before + side.extent))
      return __uint_as_float(input.fill_bits);
    const double place = position(input, side, i, index), beyond = place - floor(place);
    for (int c = 0; c < corners; ++c) {
      places[c] += static_cast<Index>(place) * side.stride;
      if (beyond == 0) continue;
      places[corners + c] = places[c] + side.stride;
      weights[corners + c] = weights[c] * beyond;
      weights[c] *= 1 - beyond;
    }
    if (beyond != 0) corners *= 2;
  }
  double sum = weights[0] * element(input.type, buffer, places[0]);
  for (int c = 1; c < corners; ++c) sum += weights[c] * element(input.type, buffer, places[c]);
  return sum;
}

/// A variable: one input, or the parts of the concat.
template <int... Parts>
__device__ double variable(const Pointers& buffers, const Point& point) {
  const int parts[] = {Parts...};
  const int* part = parts;
  Point within = point;
  while (within.at[CONCAT_AXIS] >= inputs[*part].sides[CONCAT_AXIS].length)
    within.at[CONCAT_AXIS] -= inputs[*part++].sides[CONCAT_AXIS].length;
  const Input& input = inputs[*part];
  const int indices = input.indices;
  const double index = indices < 0 ? 0 : read(inputs[indices], buffers.at[indices], point, 0);
  return read(input, buffers.at[*part], within, index);
}

__device__ double value_at(const Pointers& buffers, const Point& point) {
  const double values[] = {VARIABLES};
  return REFERENCE_CODE;
}

__global__ void pointwise_reference(Index batch, Pointers buffers, float* y) {  // y: [batch, SHAPE]
  Index shape[] = {SHAPE}, item = 1;
  if (PER_TOKEN) shape[0] = AVERAGES ? 1 : buffers.length;
  for (const Index side : shape) item *= side;
  for (Index i = reference::thread_index(); i < batch * item; i += reference::thread_count()) {
    Point point = {i, buffers.length};
    for (int axis = RANK - 1; axis >= 0; --axis) {
      point.at[axis] = point.item % shape[axis];
      point.item /= shape[axis];
    }
    double value = value_at(buffers, point);
    while (AVERAGES && ++point.at[0] < buffers.length) value += value_at(buffers, point);
    y[i] = static_cast<float>(AVERAGES ? value / buffers.length : value);
  }
}
