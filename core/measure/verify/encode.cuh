#pragma once

#include "elements.hpp"

namespace tilesmith::inspector {

/// Rounds to the nearest. `value` is not NaN.
__device__ inline Count encode(Type type, double value) {
  switch (type) {
    case Type::e4m3: {  // It has no infinity, and saturates.
      const double size = fmin(fabs(value), 448.0);
      const int exponent = max(ilogb(size), -6);
      return (value < 0 ? 0x80 : 0) + 8 * (exponent + 6) + __double2int_rn(ldexp(size, 3 - exponent));
    }
    case Type::f16: {
#ifdef __CUDACC__
      unsigned short bits;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(value)));
      return bits;
#else  // The tests run this file on the host.
      return __half_raw(__float2half_rn(static_cast<float>(value))).x;
#endif
    }
    case Type::bf16: {
      const unsigned bits = __float_as_uint(static_cast<float>(value));
      return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    }
    case Type::f32:
      return __float_as_uint(static_cast<float>(value));
    case Type::f64:
      return __double_as_longlong(value);
    case Type::boolean:
      return value != 0;
    default:
      return value < 0 ? static_cast<Count>(static_cast<long long>(value)) : static_cast<Count>(value);
  }
}

}  // namespace tilesmith::inspector
