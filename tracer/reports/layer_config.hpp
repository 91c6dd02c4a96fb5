#pragma once

#include <string>
#include <vector>

#include "core/base/json.hpp"

namespace tilesmith::trace {

struct LayerConfig {
  std::string text;
  std::size_t layers = 0;
  std::vector<std::string>
      notes;  ///< On the calls that were left out, and those that differ from their layers.
};

/// A layer for each matrix product and convolution among the rows of `library_table`, the costliest first.
/// Calls that differ only in the dynamic size share one.
LayerConfig config_of_calls(const Json& calls);

}  // namespace tilesmith::trace
