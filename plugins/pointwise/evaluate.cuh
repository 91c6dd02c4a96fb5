// What every family does, in an order of its own. The including file first defines `Index`.
#pragma once

#include "common/device/formula.cuh"
#include "pointwise/source.cuh"

constexpr int last_axis = AXES - 1;

__device__ constexpr i64 side(int axis) {
  const i64 sides[] = {SIDES};
  return sides[axis];
}

/// The elements of one item of y.
__device__ __forceinline__ i64 item_elements(const Buffers& buffers) {
  return PER_TOKEN ? ITEM / side(0) * buffers.length : ITEM;
}

/// Counts through y in steps of `step(axis)` along each axis.
template <class Number, class Step>
__device__ __forceinline__ Place place_number(Number number, Step step, i64 length = 1) {
  Place place;
#pragma unroll
  for (int axis = last_axis; axis >= 0; --axis) {
    const auto steps =
        static_cast<Number>(ceil_div(PER_TOKEN && axis == 0 ? length : side(axis), step(axis)));
    place.at[axis] = static_cast<Index>(number % steps * step(axis));
    number /= steps;
  }
  place.item = static_cast<Index>(number);
  return place;
}

template <int Count, int Along, class... Variables>
__device__ __forceinline__ Values<Count> evaluate_over(const Buffers& buffers, const Place& place) {
  const Values<Count> values[] = {read<Count, Along, Variables>(buffers, place)...};
  Values<Count> results;
#pragma unroll
  for (int i = 0; i < Count; ++i) results.at[i] = KERNEL_CODE;
  return results;
}

/// `Count` elements of y along an axis, from a multiple of `Count`.
template <int Count, int Along = last_axis>
__device__ __forceinline__ Values<Count> evaluate(const Buffers& buffers, const Place& place) {
  return evaluate_over<Count, Along, SOURCES>(buffers, place);
}
