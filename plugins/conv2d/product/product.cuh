// A convolution as a plain matrix product, whose result has the layout of y. In NHWC that is one product of
// [all pixels, terms] and [terms, filters]. In NCHW each image has its own, of [filters, terms] and [terms,
// pixels]. The terms of a sum are in the order in which x has them.
//
// The file that includes this defines `is_unfolded`.
#pragma once

#define WGMMA_WIDTH PASS_N
#include "common/device/hopper/product.cuh"
#include "conv2d/geometry.cuh"

static_assert(GROUPS == 1 && !pooled, "every filter reads every channel, and every sum is an output");

constexpr int plane_size = OUT_H * OUT_W;

struct Term {
  int channel, row, column;  ///< In a filter.

  __device__ explicit Term(unsigned index) {
    if constexpr (X_NHWC) channel = next_digit<CHANNELS>(index);
    column = next_digit<FILTER_W>(index);
    row = X_NHWC ? index : next_digit<FILTER_H>(index);
    if constexpr (!X_NHWC) channel = index;
  }
};

struct Convolution : hopper::ProductDefaults {
  using Element = DTYPE;
  using Out = OUT_DTYPE;
  using Finish = ::Finish;
  static constexpr int n = NHWC ? FILTERS : plane_size, k = filter_size, pitch = n;
  static constexpr int batch_count = NHWC ? 1 : hopper::any_count, axes_of_a = NHWC ? 3 : 2;
  static constexpr bool b_is_k_major = NHWC || is_unfolded, preloads_b = NHWC;
  static constexpr bool rows_are_channels = !NHWC, spans_images = NHWC;
};

DEFINE_TILING()
using Plan = hopper::Plan<Convolution, Tiling>;

/// Where TMA cannot address y, or the epilogue has no operand for it, another pointer to y takes the map's
/// place.
using MapOfY = Select<HAS_MAP_OF_C, TensorMap, OUT_DTYPE*>::Type;
using MapOfOperand = Select<HAS_MAP_OF_OPERAND, TensorMap, OUT_DTYPE*>::Type;

__global__ void __launch_bounds__(THREADS, 1)
    conv2d_product(i64 batch, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                   const DTYPE* inputs, const DTYPE* plain_b, Finish finish, OUT_DTYPE* y,
                   const __grid_constant__ MapOfY map_of_y,
                   const __grid_constant__ MapOfOperand map_of_operand) {
  // Only f32 needs them. It is in NHWC, and its `plain_b` is w.
  const auto factors = [=](int, i64 pixel, i64 filter, int k) {
    const Term term(k);
    return float2{
        to_float(inputs[pixel * (is_unfolded ? PADDED_TERMS : filter_size) + k]),
        to_float(plain_b[filter * filter_size + weight_offset(term.channel, term.row, term.column)])};
  };
  hopper::run_product<Plan>(
      NHWC ? batch * plane_size : FILTERS, a, b, plain_b, finish, y, map_of_y, [] {}, map_of_operand, factors,
      NHWC ? 1 : batch);
}

/// For weights whose terms are in another order, or whose rows TMA cannot address. It also splits f32.
template <int PaddedTerms>
__global__ void conv2d_pack_terms(const DTYPE* __restrict__ w, DTYPE* __restrict__ packed) {
  constexpr int line_terms = line_bytes / sizeof(DTYPE);
  for_each_in_grid(i64{FILTERS} * PaddedTerms, [&](i64 i) {
    const Term term(i % PaddedTerms);
    const DTYPE weight =
        i % PaddedTerms < filter_size
            ? w[i / PaddedTerms * filter_size + weight_offset(term.channel, term.row, term.column)]
            : from_float<DTYPE>(0.0f);
    tf32_pair::pack(packed + i / line_terms * line_terms * Plan::lines_of_b + i % line_terms, line_terms,
                    weight);
  });
}
