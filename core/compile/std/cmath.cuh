// <cmath> and <math.h>, over NVRTC's built-in functions. <cuda/std/cmath> takes over a second to compile.
#pragma once

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7F800000)
#define NAN __builtin_bit_cast(float, 0x7FC00000)
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// NVRTC has the float and double overloads. These add the rest: integers and mixed types go through double.
namespace __tilesmith {
template <class _Type, bool = __is_class(_Type)>
struct __scalar {};
template <class _Type>
struct __scalar<_Type, false> {
  using __widened = decltype(static_cast<double>(_Type()));
};

// Leaves out classes that convert to a number, such as __half.
template <class _Type>
using __number = typename __scalar<_Type>::__widened;
}  // namespace __tilesmith

#define __TILESMITH_UNARY(_Name)                         \
  template <class _A, class = __tilesmith::__number<_A>> \
  __device__ auto _Name(_A __a) {                        \
    return ::_Name(static_cast<double>(__a));            \
  }
#define __TILESMITH_BINARY(_Name)                                                                     \
  template <class _A, class _B, class = __tilesmith::__number<_A>, class = __tilesmith::__number<_B>> \
  __device__ double _Name(_A __a, _B __b) {                                                           \
    return ::_Name(static_cast<double>(__a), static_cast<double>(__b));                               \
  }

__TILESMITH_UNARY(acos)
__TILESMITH_UNARY(acosh)
__TILESMITH_UNARY(asin)
__TILESMITH_UNARY(asinh)
__TILESMITH_UNARY(atan)
__TILESMITH_UNARY(atanh)
__TILESMITH_UNARY(cbrt)
__TILESMITH_UNARY(ceil)
__TILESMITH_UNARY(cos)
__TILESMITH_UNARY(cosh)
__TILESMITH_UNARY(erf)
__TILESMITH_UNARY(erfc)
__TILESMITH_UNARY(exp)
__TILESMITH_UNARY(exp2)
__TILESMITH_UNARY(expm1)
__TILESMITH_UNARY(fabs)
__TILESMITH_UNARY(floor)
__TILESMITH_UNARY(ilogb)
__TILESMITH_UNARY(lgamma)
__TILESMITH_UNARY(llrint)
__TILESMITH_UNARY(llround)
__TILESMITH_UNARY(log)
__TILESMITH_UNARY(log10)
__TILESMITH_UNARY(log1p)
__TILESMITH_UNARY(log2)
__TILESMITH_UNARY(logb)
__TILESMITH_UNARY(lrint)
__TILESMITH_UNARY(lround)
__TILESMITH_UNARY(nearbyint)
__TILESMITH_UNARY(rint)
__TILESMITH_UNARY(round)
__TILESMITH_UNARY(sin)
__TILESMITH_UNARY(sinh)
__TILESMITH_UNARY(sqrt)
__TILESMITH_UNARY(tan)
__TILESMITH_UNARY(tanh)
__TILESMITH_UNARY(tgamma)
__TILESMITH_UNARY(trunc)

__TILESMITH_BINARY(atan2)
__TILESMITH_BINARY(copysign)
__TILESMITH_BINARY(fdim)
__TILESMITH_BINARY(fmax)
__TILESMITH_BINARY(fmin)
__TILESMITH_BINARY(fmod)
__TILESMITH_BINARY(hypot)
__TILESMITH_BINARY(nextafter)
__TILESMITH_BINARY(pow)
__TILESMITH_BINARY(remainder)

template <class _A, class _B, class _C, class = __tilesmith::__number<_A>, class = __tilesmith::__number<_B>,
          class = __tilesmith::__number<_C>>
__device__ double fma(_A __a, _B __b, _C __c) {
  return ::fma(static_cast<double>(__a), static_cast<double>(__b), static_cast<double>(__c));
}

// The built-in ones return int. As templates, these give way to them after `using namespace std`.
#define __TILESMITH_PREDICATE(_Name)                     \
  template <class _A, class = __tilesmith::__number<_A>> \
  __device__ bool _Name(_A __a) {                        \
    return ::_Name(__a + 0.0F) != 0;                     \
  }

namespace std {
using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos,
    ::cosh, ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::fdim, ::floor, ::fma, ::fmax, ::fmin, ::fmod,
    ::frexp, ::hypot, ::ilogb, ::ldexp, ::lgamma, ::llrint, ::llround, ::log, ::log10, ::log1p, ::log2,
    ::logb, ::lrint, ::lround, ::modf, ::nan, ::nearbyint, ::nextafter, ::pow, ::remainder, ::remquo, ::rint,
    ::round, ::scalbln, ::scalbn, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::tgamma, ::trunc;

using ::acosf, ::acoshf, ::asinf, ::asinhf, ::atanf, ::atan2f, ::atanhf, ::cbrtf, ::ceilf, ::copysignf,
    ::cosf, ::coshf, ::erff, ::erfcf, ::expf, ::exp2f, ::expm1f, ::fabsf, ::fdimf, ::floorf, ::fmaf, ::fmaxf,
    ::fminf, ::fmodf, ::frexpf, ::hypotf, ::ilogbf, ::ldexpf, ::lgammaf, ::llrintf, ::llroundf, ::logf,
    ::log10f, ::log1pf, ::log2f, ::logbf, ::lrintf, ::lroundf, ::modff, ::nanf, ::nearbyintf, ::nextafterf,
    ::powf, ::remainderf, ::remquof, ::rintf, ::roundf, ::scalblnf, ::scalbnf, ::sinf, ::sinhf, ::sqrtf,
    ::tanf, ::tanhf, ::tgammaf, ::truncf;

__TILESMITH_PREDICATE(isfinite)
__TILESMITH_PREDICATE(isinf)
__TILESMITH_PREDICATE(isnan)
__TILESMITH_PREDICATE(signbit)
}  // namespace std
