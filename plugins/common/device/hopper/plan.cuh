// What a launch of product.cuh is compiled for: a product, and a tiling of it.
#pragma once

#include "common/device/hopper/skeleton.cuh"

namespace hopper {

enum class Store { direct, tma, realigned };

/// Defines `Tiling<suffix>` from the parameters and macros of spaces/hopper/space.hpp that end in `suffix`.
#define DEFINE_TILING(suffix)                                                                     \
  struct Tiling##suffix {                                                                         \
    SKELETON_MEMBERS(suffix);                                                                     \
    static constexpr int block_m = BLOCK_M##suffix, block_n = BLOCK_N##suffix;                    \
    static constexpr int block_k = BLOCK_K##suffix, steps = STEPS##suffix, parts = PARTS##suffix; \
    static constexpr int cluster_m = CLUSTER_M##suffix, cluster_n = CLUSTER_N##suffix;            \
    static constexpr int lag = LAG##suffix, band = BAND##suffix, prefetch = PREFETCH##suffix;     \
    static constexpr bool persistent = PERSISTENT##suffix, evicts_b = EVICT_B##suffix;            \
    static constexpr hopper::Store store = hopper::Store::STORE##suffix;                          \
    static constexpr int store_n = STORE_N##suffix, threads = THREADS##suffix;                    \
    static constexpr int pass_n = PASS_N##suffix;                                                 \
    static constexpr int staged_tiles = STAGED_TILES##suffix, staged_n = STAGED_N##suffix;        \
  };

/// A `batch_count` that is an argument. Such a product has no parts of k.
constexpr int any_count = 0;

/// A product derives from this, and has:
///   Element, Out    The types of A and B, and of C and the bias.
///   Finish          The Epilogue that gives an element of C.
///   n, k            m is an argument.
///   pitch           Of C. Columns from n on are written as zeros.
struct ProductDefaults {
  static constexpr int batch_count = 1, axes_of_a = 3, axes_of_c = 3;
  static constexpr bool a_is_k_major = true, b_is_k_major = true;
  static constexpr bool rounds_to_tf32 = false;  ///< In a C of f32.

  /// B lies as [slice of k, n, terms of a slice], and the blocks go through it from front to back.
  static constexpr bool b_is_sliced = false;

  /// The previous kernel does not write B, so a second producer warp loads it, and starts without waiting.
  static constexpr bool preloads_b = false;

  /// The previous kernel only repacks B, so A's first stages are brought into L2 while it runs.
  static constexpr bool prefetches_a = false;

  /// How the epilogue sees C. Usually a matrix is one image, and its columns are the channels.
  static constexpr bool rows_are_channels = false, spans_images = false;

  /// What a consumer makes of each stage of a 16-bit A besides its products, and then does to a tile's sums.
  template <class P>
  struct RowScales {
    __device__ void begin(int /*first_row*/) const {}
    __device__ void read(SharedAddress /*stage*/, int /*group*/) const {}
    __device__ void apply(typename P::SlabSums (&)[P::slabs]) const {}
  };

  /// Warps after the two producers', which call `run_product`'s `aside(index, ring, schedule)`. Of these, the
  /// `watching_warps` read and release each stage, as a consumer's do.
  static constexpr int spare_warps = 0, watching_warps = 0;

  /// See the skeleton's `Pieces`.
  static constexpr int pieces = 1;
};

template <class Product, class Tiling>
struct Plan : Product, Tiling {
  static_assert(Plan::splits == 1 || !Plan::persistent, "the inbox serves one tile");

  /// If k is in parts, their bare sums go to a workspace in place of C.
  using Stored = typename Select<Plan::parts == 1, typename Product::Out, float>::Type;

  /// A cluster has `splits` teams, each with its own piece of k. A team has cluster_m x cluster_n
  /// neighbouring tiles.
  static constexpr int team_size = Plan::cluster_m * Plan::cluster_n, cluster_size = Plan::splits * team_size;

  /// wgmma always takes a slab of 64 rows. Below a shorter tile it reads whatever follows, and those sums are
  /// dropped.
  static constexpr int slabs = ceil_div(Plan::block_m / Plan::tile_sharers, 64), strips = Plan::block_m / 16;
  using SlabSums = float[Plan::block_n / 2];

  using SliceA = Slice<typename Product::Element, Plan::block_m, Plan::a_is_k_major, Plan::cluster_n>;
  using SliceB = Slice<typename Product::Element, Plan::block_n, Plan::b_is_k_major, Plan::cluster_m>;

  /// A B of f32 comes as tf32 pairs: each line of high values is followed, along k, by that of the low ones.
  static constexpr bool has_pairs = is_same<typename Product::Element, f32>;
  static constexpr int lines_of_b = has_pairs ? 2 : 1;
  static constexpr int stage_slices = Plan::block_k / SliceA::terms,
                       slice_bytes = SliceA::bytes + lines_of_b * SliceB::bytes;
  using Stages = Ring<Plan::stages, stage_slices * slice_bytes>;
  static_assert(Stages::bytes - slice_bytes + panel_bytes <= Plan::shared_bytes, "too little shared memory");
};

/// The plan as the epilogue sees it, which is one piece wide.
template <class P>
struct PiecePlan : P {
  static constexpr int block_n = P::block_n / P::pieces;
};

}  // namespace hopper
