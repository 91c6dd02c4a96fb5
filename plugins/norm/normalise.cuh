// A team finds the statistics of its sets in f32, and then writes their elements.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/team.cuh"
#include "norm/kinds.cuh"

using kinds::Kind;

constexpr bool is_softmax = KIND == Kind::softmax || KIND == Kind::log_softmax;

__device__ __forceinline__ float exponential(float x) {
  return activation::power_of_two(x * activation::log2_e);
}

/// What turns an element of each set into its normalised value.
template <int Sets>
struct Statistics {
  Values<Sets> centre = {}, factor = {}, offset = {};

  __device__ __forceinline__ float applied(float x, int set) const {
    const float shifted = x - centre.at[set];
    if (KIND == Kind::rms) return x * factor.at[set];
    if (KIND == Kind::softmax) return exponential(shifted) * factor.at[set];
    if (KIND == Kind::log_softmax) return shifted - offset.at[set];
    return (shifted - offset.at[set]) * factor.at[set];
  }
};

template <class Index, bool Holds>
__device__ __forceinline__ auto statistics_of(Team<Index, Holds>& team) {
  using Crew = Team<Index, Holds>;
  constexpr int sets = Crew::sets;
  constexpr float share = 1.0 / Crew::set_size, epsilon = EPSILON;
  Statistics<sets> s;
  if constexpr (is_softmax) {
    s.centre = team.template reduce<Largest>([](float x, int /*set*/) { return Values<1>{x}; });
    const auto sums = team.template reduce<Sum>(
        [&](float x, int set) { return Values<1>{exponential(x - s.centre.at[set])}; });
#pragma unroll
    for (int set = 0; set < sets; ++set) {
      s.factor.at[set] = activation::reciprocal(sums.at[set]);
      s.offset.at[set] = logf(sums.at[set]);
    }
  } else if constexpr (KIND == Kind::rms) {
    const auto sums = team.template reduce<Sum>([](float x, int /*set*/) { return Values<1>{x * x}; });
#pragma unroll
    for (int set = 0; set < sets; ++set) s.factor.at[set] = rsqrtf(fmaf(sums.at[set], share, epsilon));
  } else {
    // The moments are taken about a first estimate of the mean, so nothing cancels, however large the mean
    // is. The first moment then corrects that estimate. So it may come from a sample, which saves most of a
    // pass.
    constexpr int step = Holds ? 1 : 4;
    constexpr float sample = Crew::template sample_size<step>;
    s.centre = team.template reduce<Sum, 1, step>([](float x, int /*set*/) { return Values<1>{x}; });
#pragma unroll
    for (float& centre : s.centre.at) centre /= sample;
    const auto moments = team.template reduce<Sum, 2>([&](float x, int set) {
      const float shifted = x - s.centre.at[set];
      return Values<2>{shifted, shifted * shifted};
    });
#pragma unroll
    for (int set = 0; set < sets; ++set) {
      const float rest = s.offset.at[set] = moments.at[set] * share;
      const float variance = fmaf(-rest, rest, moments.at[sets + set] * share);
      s.factor.at[set] = rsqrtf((variance < 0 ? 0 : variance) + epsilon);
    }
  }
  return s;
}

/// The weights of the packet that starts at element `place`.
template <bool IsPresent, class Index>
__device__ __forceinline__ Packet<DTYPE, VECTOR> weights_at(const DTYPE* __restrict__ weights, Index place) {
  Packet<DTYPE, VECTOR> packet = {};
  if constexpr (IsPresent && (NHWC || INNER == 1)) {
    packet = load_packet<VECTOR>(weights + place % COLUMNS);
  } else if constexpr (IsPresent) {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i)
      packet.at[i] = weights[(place + (INNER % VECTOR == 0 ? 0 : i)) / INNER % COLUMNS];
  }
  return packet;
}

/// Calls `wait` before it touches anything but the weights.
template <class Index, bool Holds, class Wait>
__device__ __forceinline__ void normalise(i64 rows, const DTYPE* x, const DTYPE* __restrict__ scale,
                                          const DTYPE* __restrict__ bias, DTYPE* y, Wait wait) {
  using Crew = Team<Index, Holds>;
  Crew team(x, NHWC ? rows : rows * GROUPS);

  // If there are registers to spare, the weights come in while the previous kernel still runs.
  constexpr bool preloads = Holds && Crew::items * larger<int>(VECTOR * sizeof(DTYPE), 2 * VECTOR + 2) <= 72;
  Packet<DTYPE, VECTOR> scales[preloads ? Crew::items : 1], biases[preloads ? Crew::items : 1];
  if constexpr (preloads) {
#pragma unroll
    for (Index item = 0; item < Crew::items; ++item) {
      scales[item] = weights_at<HAS_SCALE>(scale, team.place_of(item));
      biases[item] = weights_at<HAS_BIAS>(bias, team.place_of(item));
    }
  }
  wait();
  team.fetch();
  const auto statistics = statistics_of(team);
  if (team.is_spare()) return;

  const auto write = [&](Index item, Values<VECTOR> values) {
    const Index place = team.place_of(item);
    const auto factors = widened(preloads ? scales[item] : weights_at<HAS_SCALE>(scale, place));
    const auto offsets = widened(preloads ? biases[item] : weights_at<HAS_BIAS>(bias, place));
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) {
      float value = statistics.applied(values.at[i], i / (VECTOR / Crew::sets));
      if (HAS_SCALE) value *= factors.at[i];
      if (HAS_BIAS) value += offsets.at[i];
      values.at[i] = activate<Activation::ACTIVATION>(value);
    }
    store_global_packet(y + place, narrowed<DTYPE>(values));
  };
  team.for_each(write, [] {});
}
