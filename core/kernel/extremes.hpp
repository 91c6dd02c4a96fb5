#pragma once

#include "core/kernel/plan.hpp"

// The largest of many random values hardly changes if most of them are skipped. So a maximum or a minimum is
// also checked on inputs in which one element alone decides it.

namespace tilesmith {

/// The name of each such set. Its one buffer is filled from the middle of its range, and the filling's `seed`
/// picks the extreme.
inline constexpr std::string_view kWithExtreme = "inputs with one extreme value";

/// The sets for one input, when an output is combined by `how`, which is `max` or `min`.
std::vector<InputSet> sets_with_extremes(const Buffer& input, Combine how);

struct Extreme {
  std::int64_t place;
  double value;  ///< An end of the buffer's range.
};

/// The element to plant in `input` after it is filled, if any.
std::optional<Extreme> extreme_in(const InputSet& inputs, const Buffer& input);

}  // namespace tilesmith
