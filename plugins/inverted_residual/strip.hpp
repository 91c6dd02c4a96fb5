#pragma once

// The host side of strip.cuh.

#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {

/// A family with one launch, which takes strips through the front of the block and then through the
/// projection, or else the squeeze. The `launch` needs only its entry and arguments. Nothing if the block is
/// too wide.
std::optional<Family> strip_family(const Problem& p, std::string name, Launch launch);

}  // namespace tilesmith::plugin::inverted_residual
