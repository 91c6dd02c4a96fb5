#pragma once

#include <string>

#include "search/space/random.hpp"

namespace tilesmith::test {

/// A valid `[[layer]]` of a built-in plugin, with small and mostly odd sizes and any mix of options.
std::string random_layer(const std::string& plugin, Random& random);

/// The same for a GEMM that the `wgmma` family can serve.
std::string random_large_gemm(Random& random);

}  // namespace tilesmith::test
