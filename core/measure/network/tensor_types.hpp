#pragma once

// The arguments of the kernels in tensors.cu. The host and NVRTC both compile this file.

#include "../verify/inspector_types.hpp"

namespace tilesmith::inspector {

/// What a conversion to a floating type drops, beyond what that type cannot hold.
struct Coarsening {
  int bits = 53;    ///< The significant bits that stay.
  double step = 0;  ///< If not 0, only whole multiples of this stay.
};

struct ErrorSums {
  // Over the elements whose exact value is finite.
  double squared_errors, squares;
  Count finite;
  Count other_mismatches;  ///< Among the rest, those that are not the same infinity, or NaN too.
};

}  // namespace tilesmith::inspector
