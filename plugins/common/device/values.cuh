// Neighbouring elements, widened for arithmetic.
#pragma once

#include "common/device/numeric.cuh"

template <int Count>
using Values = Packet<float, Count>;

template <int Count>
__device__ __forceinline__ Values<Count> filled_with(float value) {
  Values<Count> values;
#pragma unroll
  for (int i = 0; i < Count; ++i) values.at[i] = value;
  return values;
}

template <class Element, int Count>
__device__ __forceinline__ Values<Count> widened(Packet<Element, Count> packet) {
  Values<Count> values;
#pragma unroll
  for (int i = 0; i < Count; ++i) values.at[i] = to_float(packet.at[i]);
  return values;
}

template <class Element, int Count>
__device__ __forceinline__ Packet<Element, Count> narrowed(Values<Count> values) {
  Packet<Element, Count> packet;
#pragma unroll
  for (int i = 0; i + 1 < Count; i += 2) {
    const auto pair = pair_from_floats<Element>(values.at[i], values.at[i + 1]);
    packet.at[i] = pair.at[0];
    packet.at[i + 1] = pair.at[1];
  }
  if (Count % 2 == 1) packet.at[Count - 1] = from_float<Element>(values.at[Count - 1]);
  return packet;
}

__device__ __forceinline__ float minus_infinity() {
  return __uint_as_float(0xFF800000U);
}

/// Ways to reduce values to one.
struct Sum {
  __device__ static float start() { return 0; }
  __device__ static float of(float a, float b) { return a + b; }
};

/// It passes a NaN on, on any GPU.
struct Largest {
  __device__ static float start() { return minus_infinity(); }
  __device__ static float of(float a, float b) { return a > b || a != a ? a : b; }
};
