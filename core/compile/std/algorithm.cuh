// What device code can use of <algorithm>. Those of libcu++ take over a second to compile.
#pragma once

namespace std {

template <class _Type, class _Less>
__device__ constexpr const _Type& min(const _Type& __a, const _Type& __b, _Less __less) {
  return __less(__b, __a) ? __b : __a;
}

template <class _Type>
__device__ constexpr const _Type& min(const _Type& __a, const _Type& __b) {
  return __b < __a ? __b : __a;
}

template <class _Type>
__device__ constexpr _Type min(initializer_list<_Type> __values) {
  _Type __least = *__values.begin();
  for (const _Type& __value : __values) __least = std::min(__least, __value);
  return __least;
}

template <class _Type, class _Less>
__device__ constexpr const _Type& max(const _Type& __a, const _Type& __b, _Less __less) {
  return __less(__a, __b) ? __b : __a;
}

template <class _Type>
__device__ constexpr const _Type& max(const _Type& __a, const _Type& __b) {
  return __a < __b ? __b : __a;
}

template <class _Type>
__device__ constexpr _Type max(initializer_list<_Type> __values) {
  _Type __most = *__values.begin();
  for (const _Type& __value : __values) __most = std::max(__most, __value);
  return __most;
}

template <class _Type>
__device__ constexpr const _Type& clamp(const _Type& __value, const _Type& __low, const _Type& __high) {
  return __value < __low ? __low : __high < __value ? __high : __value;
}

template <class _Type>
__device__ constexpr void swap(_Type& __a, _Type& __b) {
  _Type __first = std::move(__a);
  __a = std::move(__b);
  __b = std::move(__first);
}

template <class _Type, size_t _Size>
__device__ constexpr void swap(_Type (&__a)[_Size], _Type (&__b)[_Size]) {
  for (size_t __i = 0; __i < _Size; ++__i) swap(__a[__i], __b[__i]);
}

}  // namespace std
