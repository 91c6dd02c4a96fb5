// For many rows, in one launch. The product reads x itself, with the norm folded into the weights.
#include "norm_linear/folded/moments.cuh"

/// Two spare warps of each block share the rows, apart from the product. They have few registers, so they
/// read a row twice.
__device__ __forceinline__ void keep_norm(int spare_warp, int rows, const Element* x, const Element* scale,
                                          const Element* bias, Element* h) {
  constexpr int lanes = CHANNELS <= 256 ? 8 : CHANNELS <= 512 ? 16 : 32, rows_of_a_warp = 32 / lanes;
  constexpr int together = TRADES_REGISTERS ? 1 : smaller(ceil_div(CHANNELS / 8, lanes), 4);
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int first = (spare_warp * gridDim.x + blockIdx.x) * rows_of_a_warp; first < rows;
       first += 2 * gridDim.x * rows_of_a_warp) {
    const int row = first + lane / lanes;
    const i64 start = i64{smaller(row, rows - 1)} * CHANNELS;
    Moments moments;
#pragma unroll 4
    for (int turn = 0; turn < ceil_div(CHANNELS / 8, lanes); ++turn) {
      const int channel = 8 * (turn * lanes + lane % lanes);
      moments.add(same_bits<Packet<Element, 8>>(load_or_zero<16>(x + start + channel, channel < CHANNELS)));
    }
    moments = moments.of_lanes<lanes>();
    const float mean = moments.mean(), factor = moments.factor();
#pragma unroll 1
    for (int first_channel = lane % lanes * 8; first_channel < CHANNELS;
         first_channel += 8 * lanes * together) {
      Packet<Element, 8> raw[together], times[together], plus[together];
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const int channel = smaller(first_channel + 8 * lanes * i, CHANNELS - 8);
        raw[i] = load_packet<8>(x + start + channel);
        times[i] = load_packet<8>(scale + channel);
        plus[i] = load_packet<8>(bias + channel);
      }
#pragma unroll
      for (int i = 0; i < together; ++i) {
        Values<8> values = widened(raw[i]);
#pragma unroll
        for (int j = 0; j < 8; ++j)
          values.at[j] =
              fmaf((values.at[j] - mean) * factor, to_float(times[i].at[j]), to_float(plus[i].at[j]));
        const int channel = first_channel + 8 * lanes * i;
        if (channel < CHANNELS && row < rows)
          store_global_packet(h + start + channel, narrowed<Element>(values));
      }
    }
  }
}

struct FoldedProjection : Projection {
  static_assert(SPLITS == 1, "a block must see whole rows");
  static constexpr int watching_warps = MOMENT_WARPS, spare_warps = MOMENT_WARPS + (KEEPS_NORM ? 2 : 0);

  template <class P>
  using RowScales = typename Select<(MOMENT_WARPS > 0), FoundByWatchers<P>, FoundByConsumers<P>>::Type;
};

DEFINE_TILING()
using Plan = hopper::Plan<FoldedProjection, Tiling>;
using Writer = Select<HAS_PAIRS, PairWriter<Plan>, hopper::Writer<Plan>>::Type;
using MapOfY = Select<HAS_MAP_OF_Y, TensorMap, const Element*>::Type;

__global__ void __launch_bounds__(THREADS, 1)
    norm_linear_folded(i64 rows, const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w,
                       const Element* packed_w, const Element* packed_bias, const Element* cosines,
                       const Element* sines, Element* y, const __grid_constant__ MapOfY y_map,
                       const Element* x, const Element* scale, const Element* bias, Element* h) {
  if (const int channel = 64 * threadIdx.x; KEEPS_NORM && channel < CHANNELS) {
    prefetch_to_l2(scale + channel);
    prefetch_to_l2(bias + channel);
  }
#if HAS_PAIRS
  const Plan::Finish finish{packed_bias, cosines, sines};
#else
  const Plan::Finish finish{packed_bias};
#endif
  hopper::run_product<Plan, Writer>(
      rows, x_map, w, packed_w, finish, y, y_map, [] {}, 0, 0, 1,
      [=](int spare_warp, auto ring, auto schedule) {
#if MOMENT_WARPS > 0
        if (spare_warp < MOMENT_WARPS) return FoundByWatchers<Plan>::watch(spare_warp, ring, schedule);
#endif
        if constexpr (KEEPS_NORM) keep_norm(spare_warp - MOMENT_WARPS, rows, x, scale, bias, h);
      });
}
