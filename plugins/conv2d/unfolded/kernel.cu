// For windows that overlap little or not at all, as in a patch embedding. A first launch copies each window
// into one row of a workspace, in whole lines of 128 bytes that end in zeros.
constexpr bool is_unfolded = true;
#include "conv2d/product/product.cuh"

constexpr int unfolding_threads = 256, packet_terms = 16 / sizeof(DTYPE);
using Run = Packet<DTYPE, UNFOLDED_VECTOR>;
using Runs = Packet<Run, packet_terms / UNFOLDED_VECTOR>;

/// The terms from `first` on of one pixel's window. Those of a run are neighbours in x.
__device__ __forceinline__ Runs gather_packet(const DTYPE* x, unsigned pixel, int first) {
  const int left = next_digit<OUT_W>(pixel) * STRIDE_W - PAD_LEFT;
  const int top = next_digit<OUT_H>(pixel) * STRIDE_H - PAD_TOP;
  const DTYPE* const image = x + pixel * image_size;
  Runs runs = {};
#pragma unroll
  for (int i = 0; i < packet_terms / UNFOLDED_VECTOR; ++i) {
    // If NVRTC 13.0 can see that it comes from the thread's index, it may get the term's digits wrong.
    const int index = opaque(first + i * UNFOLDED_VECTOR);
    const Term term(index);
    const int row = top + term.row * DILATION_H, column = left + term.column * DILATION_W;
    if ((filter_size == PADDED_TERMS || index < filter_size) && (!padded || in_image(row, column)))
      runs.at[i] = load_packet<UNFOLDED_VECTOR>(image + input_offset(term.channel, row, column));
  }
  return runs;
}

/// A warp makes one line for 16 pixels. Its lanes follow x, but always write whole sectors.
__global__ void __launch_bounds__(unfolding_threads)
    conv2d_unfold(i64 batch, const DTYPE* x, DTYPE* unfolded) {
  constexpr int turns = 4, abreast = X_NHWC ? 8 : 2;
  unsigned warp = blockIdx.x * (unfolding_threads / 32) + threadIdx.x / 32;
  const int lane = threadIdx.x % 32, line = next_digit<TERM_LINES>(warp);
  const auto pixel_at = [&](int turn) { return 16 * warp + lane / abreast + (X_NHWC ? 4 * turn : 0); };
  const auto term_at = [&](int turn) {
    return (8 * line + lane % abreast + (X_NHWC ? 0 : 2 * turn)) * packet_terms;
  };
  const unsigned pixels = batch * plane_size;
  wait_for_previous_kernel();

  Runs packets[turns];
#pragma unroll
  for (int turn = 0; turn < turns; ++turn)
    packets[turn] = gather_packet(x, smaller(pixel_at(turn), pixels - 1), term_at(turn));
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    store_global_packet_if(pixel_at(turn) < pixels,
                           unfolded + (i64{pixel_at(turn)} * PADDED_TERMS + term_at(turn)),
                           same_bits<Packet<DTYPE, packet_terms>>(packets[turn]));
  }
}
