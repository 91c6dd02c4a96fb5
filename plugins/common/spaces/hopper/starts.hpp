#pragma once

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/hopper/options.hpp"

namespace tilesmith::plugin::hopper {

struct Starts {
  std::vector<Table> candidates;
  std::int64_t least_area = 0;  ///< Of their tiles.
};

/// The candidates that a model of an H100 expects to be fastest, best first.
Starts choose_starts(const Product& product, const Options& options);

}  // namespace tilesmith::plugin::hopper
