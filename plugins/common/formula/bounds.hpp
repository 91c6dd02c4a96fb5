#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace tilesmith::plugin::formula {

/// Where a value lies, and the most by which a kernel's can differ from the reference's.
struct Bounds {
  double low, high;
  double error = 0;

  double magnitude() const { return std::max(-low, high); }
  /// In f32.
  bool is_finite() const { return low >= -FLT_MAX && high <= FLT_MAX && error <= FLT_MAX; }
};

}  // namespace tilesmith::plugin::formula
