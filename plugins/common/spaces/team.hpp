#pragma once

// The search space of the kernels that are built on device/team.cuh.

#include "plugins/common/spaces/operator.hpp"

namespace tilesmith::plugin {

/// Data of [outer, rows, columns, run]. The elements of one outer index and one column are reduced together.
struct Sets {
  std::string outer;  ///< An expression.
  std::int64_t tuned_outer;
  std::int64_t rows, columns, run;

  /// The same sets, with the runs as long as can be.
  Sets merged() const { return columns == 1 ? Sets{outer, tuned_outer, 1, 1, rows * run} : *this; }
};

/// What a kernel does with each set.
struct SetWork {
  std::int64_t reductions;
  bool rewrites;  ///< It then writes each element, for which it holds them in registers if it can.
};

/// The best few shapes of a team, with a launch of `entry` that may overlap.
Family fast_team_family(const Operator& p, std::string name, std::string entry, const Sets& sets,
                        SetWork work);

/// One shape, for any size and alignment.
Family portable_team_family(std::string entry, const Sets& sets);

}  // namespace tilesmith::plugin
