// For many rows, in one launch. The product reads x itself, with the norm folded into the weights. What is
// left of the norm is one factor for each row, and the consumers find it from the stages that they multiply.
#include "common/device/mma.cuh"
#include "norm_linear/hopper/projection.cuh"

/// Of a row, or of a part of it.
struct Moments {
  float sum = 0, squares = 0;

  template <int Count>
  __device__ __forceinline__ void add(Packet<Element, Count> elements) {
#pragma unroll
    for (const float value : widened(elements).at) {
      sum += value;
      squares = fmaf(value, value, squares);
    }
  }

  template <int Lanes>
  __device__ __forceinline__ Moments of_lanes() const {
    return {IS_RMS ? 0 : sum_of_lanes<Lanes>(sum), sum_of_lanes<Lanes>(squares)};
  }

  __device__ float mean() const {
    return IS_RMS ? 0 : sum * (1.0f / CHANNELS);
  }
  __device__ float factor() const {
    const float variance = squares * (1.0f / CHANNELS) - mean() * mean();
    return rsqrtf(larger_or_nan(variance, 0.0f) + static_cast<float>(EPSILON));
  }
};

// ---- Two ways to the moments of 8 rows, from their words in a fragment of mma.sync

struct ByFma {
  Moments own;

  __device__ __forceinline__ void add(unsigned first, unsigned second) {
    own.add(same_bits<Packet<Element, 2>>(first));
    own.add(same_bits<Packet<Element, 2>>(second));
  }
  __device__ __forceinline__ Moments of_row() const { return own.of_lanes<4>(); }
};

/// The rows, and below them ones, times the same rows. The squares are on the diagonal, and the sums below
/// it.
struct ByMma {
  float sums[4] = {};

  __device__ __forceinline__ void add(unsigned first, unsigned second) {
    constexpr unsigned ones = is_same<Element, f16> ? 0x3C003C00 : 0x3F803F80;
    multiply_add<Element>(sums, {first, ones, second, ones}, {first, second});
  }
  __device__ __forceinline__ Moments of_row() const {
    const int row = threadIdx.x % 32 / 4, holder = 4 * row + row / 2;
    return {IS_RMS ? 0 : __shfl_sync(~0U, row % 2 == 0 ? sums[2] : sums[3], holder),
            __shfl_sync(~0U, row % 2 == 0 ? sums[0] : sums[1], holder)};
  }
};

struct FoldedProjection : Projection {
  static constexpr bool has_spare_warps = KEEPS_NORM;

  template <class P>
  struct RowScales {
    static_assert(P::splits == 1, "a block must see whole rows");
    static constexpr bool reads_late = MOMENTS_LATE;
    Select<MOMENTS_BY_MMA, ByMma, ByFma>::Type halves[P::slabs][2];
    float factors[P::slabs][2];
    int first_row = -1;
    bool is_known;  ///< The consumer's tile before had the same rows, as a tall band can arrange.

    __device__ __forceinline__ void begin(int row) {
      is_known = BAND > 16 && row == first_row;
      first_row = row;
#pragma unroll
      for (auto& slab : halves) slab[0] = slab[1] = {};
    }

    __device__ __forceinline__ void read(SharedAddress stage, int group) {
      if (is_known) return;
      const int lane = threadIdx.x % 32;
      const int row = group % P::tile_sharers * P::slabs * 64 + threadIdx.x / 32 % 4 * 16 + lane % 16;
#pragma unroll
      for (int i = 0; i < 4 * P::stage_slices * P::slabs; ++i) {
        const int slab = i % P::slabs, quarter = i / P::slabs % 4, slice = i / P::slabs / 4;
        unsigned words[4];
        load_fragment(words, stage + slice * P::slice_bytes + slab * panel_bytes +
                                 swizzled<line_bytes>(row * line_bytes + 32 * quarter + lane / 16 * 16));
        halves[slab][0].add(words[0], words[2]);
        halves[slab][1].add(words[1], words[3]);
      }
    }

    __device__ __forceinline__ void apply(typename P::SlabSums (&sums)[P::slabs]) {
#pragma unroll
      for (int slab = 0; slab < P::slabs; ++slab) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          if (!is_known) factors[slab][half] = halves[slab][half].of_row().factor();
        }
#pragma unroll
        for (int i = 0; i < P::block_n / 2; ++i) sums[slab][i] *= factors[slab][i / 2 % 2];
      }
    }
  };
};

// ---- The norm as an output

/// The grid's spare warps share the rows, apart from the product. They have few registers, so they read a row
/// twice.
__device__ __forceinline__ void keep_norm(int spare_warp, int blocks, int rows, const Element* x,
                                          const Element* scale, const Element* bias, Element* h) {
  constexpr int lanes = CHANNELS <= 256 ? 8 : CHANNELS <= 512 ? 16 : 32, rows_of_a_warp = 32 / lanes;
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int first = (spare_warp * blocks + blockIdx.x) * rows_of_a_warp; first < rows;
       first += 2 * blocks * rows_of_a_warp) {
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
    for (int channel = lane % lanes * 8; channel < CHANNELS && row < rows; channel += 8 * lanes) {
      const Packet<Element, 8> raw = load_packet<8>(x + start + channel),
                               times = load_packet<8>(scale + channel), plus = load_packet<8>(bias + channel);
      Values<8> values;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        values.at[i] =
            fmaf((to_float(raw.at[i]) - mean) * factor, to_float(times.at[i]), to_float(plus.at[i]));
      store_global_packet(h + start + channel, narrowed<Element>(values));
    }
  }
}

// ---- The kernel

DEFINE_TILING()
using Plan = hopper::Plan<FoldedProjection, Tiling>;
using Writer = Select<HAS_PAIRS, PairWriter<Plan>, hopper::Writer<Plan>>::Type;
using MapOfY = Select<HAS_MAP_OF_Y, TensorMap, const Element*>::Type;

__global__ void __launch_bounds__(THREADS, 1)
    norm_linear_folded(i64 rows, const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w,
                       const Element* packed_w, const Element* packed_bias, const Element* cosines,
                       const Element* sines, Element* y, const __grid_constant__ MapOfY y_map,
                       const Element* x, const Element* scale, const Element* bias, Element* h) {
#if HAS_PAIRS
  const Plan::Finish finish{packed_bias, cosines, sines};
#else
  const Plan::Finish finish{packed_bias};
#endif
  const int tiles = ceil_div(rows, BLOCK_M * CLUSTER_M) * hopper::Schedule<Plan>::columns;
  const int blocks =
      Plan::cluster_size * smaller<int>(tiles, gridDim.x / Plan::cluster_size);  // That do not linger.
  hopper::run_product<Plan, Writer>(
      rows, x_map, w, packed_w, finish, y, y_map, [] {}, 0, 0, 1,
      [=](int spare_warp) { keep_norm(spare_warp, blocks, rows, x, scale, bias, h); });
}
