#pragma once

// Ranks the tilings of a patch kernel by a rough count of an SM's cycles.

#include "plugins/common/sdk/description.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d::patch {

enum class Instruction { mma, wgmma };

inline constexpr std::int64_t max_steps = 64, max_burst = 10, least_trimmed_steps = 8;

/// Whether layout.cuh can make a product of it.
bool fits(const Problem& problem);

/// The values that a problem offers for the parameters of the same names.
struct Options {
  Sizes patch_h, patch_w, tile_f, band_w;
};

struct Starts {
  std::vector<Table> candidates;
  std::int64_t most_products = 0;  ///< The most that one of them issues for an image, in columns times steps.
};

Starts choose_starts(const Problem& problem, const Options& options, Instruction instruction);

}  // namespace tilesmith::plugin::conv2d::patch
