#pragma once

#include <cmath>

#include "core/expression/value.hpp"

namespace tilesmith {

/// What is known of a value: a number from `low` to `high` or, by default, nothing at all.
struct Interval {
  double low = -HUGE_VAL, high = HUGE_VAL;
  bool whole = false;
  double factor = 1;  ///< A whole one is a multiple of this.

  static Interval of(const Value& value);
  /// The least one that holds both.
  Interval joined(const Interval& other) const;

  bool is_known() const { return low != -HUGE_VAL; }
  bool is_false() const { return low == 0 && high == 0; }
  bool is_true() const { return low > 0 || high < 0; }
};

}  // namespace tilesmith
