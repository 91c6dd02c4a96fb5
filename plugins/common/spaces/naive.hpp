#pragma once

#include "plugins/common/sdk/description.hpp"

namespace tilesmith::plugin {

/// Adds the space of a kernel with one thread for each output: a block of BLOCK_X x BLOCK_Y, and an UNROLL
/// for a loop of `loop_length` turns. The portable candidate, which is also the first start, has a block
/// about `best_width` wide.
void add_naive_space(Family& family, std::int64_t best_width, std::int64_t loop_length);

}  // namespace tilesmith::plugin
