#pragma once

#include "search/space/group.hpp"
#include "search/space/rows.hpp"

namespace tilesmith {

inline constexpr std::size_t kSampleSize = 20'000;

/// A million candidates, or as many as fit 64 MB.
inline std::size_t most_listed(const Description& description) {
  return 16'000'000 / std::max<std::size_t>(description.params.size(), 16);
}

/// The combinations of a group that meet its rules.
struct Census {
  Rows members;                 ///< Their columns follow Group::params.
  std::vector<double> removed;  ///< By each of Group::rules.
  double count = 0;
  double found = 0;       ///< How many are known to exist.
  bool exact = true;      ///< Otherwise `members` is a sample, and the figures are estimates.
  bool at_least = false;  ///< The sample is too poor for an estimate, and `count` is `found`.
};

/// Lists them all if that is quick, and else draws a sample that is the same each time.
Census take_census(const Description& description, const Group& group);

}  // namespace tilesmith
