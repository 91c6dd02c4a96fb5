#pragma once

#include <string>

#include "search/space/random.hpp"

namespace tilesmith::test {

/// A valid `[[layer]]` of a built-in plugin, with mostly odd sizes and any mix of options.
std::string random_layer(const std::string& plugin, Random& random);

bool needs_hopper(const std::string& family);

}  // namespace tilesmith::test
