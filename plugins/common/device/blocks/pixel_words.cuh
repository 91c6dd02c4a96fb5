// Pixels that go straight between global memory and the rows of an mma.
#pragma once

#include "common/device/blocks/values.cuh"

/// The four lanes of a pixel share its `Words` words each, so that they move the widest packets.
template <int Words>
struct PixelWords {
  static constexpr int run = Words % 4 == 0 ? 4 : Words % 2 == 0 ? 2 : 1;

  __device__ static constexpr int channel(int word, int lane) {
    return 2 * ((word / run * 4 + lane % 4) * run + word % run);
  }

  /// A lane's first word of a pixel, as `load` and `store` take it.
  template <class Element>
  __device__ static Element* own(Element* pixel) {
    return as_base(pixel + channel(0, lane_index()));
  }

  __device__ __forceinline__ static void load(unsigned (&words)[Words], const DTYPE* pixel, bool present) {
#pragma unroll
    for (int first = 0; first < Words; first += run) {
      const auto packet = load_or_zero<4 * run>(pixel + 8 * first, present);
#pragma unroll
      for (int i = 0; i < run; ++i) words[first + i] = packet.at[i];
    }
  }

  __device__ __forceinline__ static void store(DTYPE* pixel, const unsigned (&words)[Words], bool present) {
#pragma unroll
    for (int first = 0; first < Words; first += run) {
      Packet<unsigned, run> packet;
#pragma unroll
      for (int i = 0; i < run; ++i) packet.at[i] = words[first + i];
      store_global_packet_if(present, pixel + 8 * first, same_bits<Packet<DTYPE, 2 * run>>(packet));
    }
  }
};
