#pragma once

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/sizes.hpp"

namespace tilesmith::plugin {

/// Adds the space of a kernel with one thread for each output: a block of BLOCK_X x BLOCK_Y, and an UNROLL
/// for a loop of `loop_length` turns. The portable candidate, which is also the first start, has a block
/// about `best_width` wide.
inline void add_naive_space(Family& family, std::int64_t best_width, std::int64_t loop_length) {
  const Sizes sides = {1, 2, 4, 8, 16, 32, 64, 128, 256};
  const Sizes unrolls = up_to_covering({1, 2, 4, 8}, loop_length);
  append(family.params, {param("BLOCK_X", sides), param("BLOCK_Y", sides), param("UNROLL", unrolls)});
  family.macros.emplace_back("threads", "BLOCK_X * BLOCK_Y");
  family.constraints.push_back({"32 <= threads <= 1024", "a block has from one warp to 32"});

  const std::int64_t width = up_to_covering(sides, best_width).back();
  family.portable = {{"BLOCK_X", width},
                     {"BLOCK_Y", ceil_div(128, width)},
                     {"UNROLL", std::min<std::int64_t>(4, unrolls.back())}};
  family.start = {family.portable, {{"BLOCK_X", 16}, {"BLOCK_Y", 16}, {"UNROLL", unrolls.back()}}};
}

}  // namespace tilesmith::plugin
