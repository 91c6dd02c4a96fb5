#pragma once

// What `direct` and `depthwise` have in common: blocks of four warps, each thread with a tile of its own in
// registers, and threads that are numbered straight through the batch.

#include <algorithm>
#include <cmath>
#include <set>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/sizes.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d::register_tiles {

inline constexpr std::int64_t threads = 128;

/// The values of MIN_BLOCKS, the blocks that an SM must have room for. Each adds a warp to every scheduler.
inline Sizes block_counts() {
  return {2, 3, 4, 5, 6, 8};
}

/// Over the family's `registers`, an estimate.
inline Rule register_rule() {
  return {"registers <= 512 // MIN_BLOCKS // 8 * 8", "a thread's tile and inputs must fit in its registers"};
}

/// The best MIN_BLOCKS for a grid of `turns` blocks on each SM, or 0 if none meets `register_rule`
/// and is within `most`.
inline std::int64_t min_blocks_for(std::int64_t registers, std::int64_t turns, std::int64_t most = 8) {
  std::int64_t best = 0;
  for (const auto blocks : block_counts()) {
    if (registers <= 512 / blocks / 8 * 8 && blocks <= most && best < turns) best = blocks;
  }
  return best;
}

/// Whether the offsets of every window, even one that hangs over an edge, fit in 32 bits.
inline bool has_small_offsets(const Problem& p) {
  const auto is_small = [](const Window& window) { return std::max(window.span(), window.stride) <= 1024; };
  return p.has_small_images() &&
         std::ranges::all_of(std::vector{p.filter_y, p.filter_x, p.pool_y, p.pool_x}, is_small);
}

/// Over the family's `blocks` and `tiles`.
inline std::vector<Rule> validity() {
  std::vector<Rule> rules = tiled_validity("blocks");
  rules.push_back({"tiles < 2**31", "the threads' tiles are numbered in 32 bits"});
  return rules;
}

/// Cycles that memory needs to move the input and the output once.
inline double memory_cycles(const Problem& p) {
  const std::int64_t image_bytes = p.channels * p.height * p.width * size_of(p.dtype) +
                                   p.filters * p.out_height() * p.out_width() * size_of(p.out_dtype);
  return real(p.batch) * real(image_bytes) / 1900;
}

/// The time of things that overlap, but not perfectly.
inline double overlapped(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

struct Prospect {
  Table candidate;
  Sizes kind;  ///< Candidates of one kind are so alike that one start is enough.
  double cycles;
};

inline std::vector<Table> best_of_each_kind(std::vector<Prospect> prospects, std::size_t most) {
  std::ranges::stable_sort(prospects, {}, &Prospect::cycles);
  std::vector<Table> starts;
  std::set<Sizes> kinds;
  for (const Prospect& prospect : prospects) {
    if (starts.size() < most && kinds.insert(prospect.kind).second) starts.push_back(prospect.candidate);
  }
  return starts;
}

}  // namespace tilesmith::plugin::conv2d::register_tiles
