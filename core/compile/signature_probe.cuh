// Spells out a kernel's parameter types in the name of a variable, which NVRTC can be asked for.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace __tilesmith {

// A type's code is 32 * size + 16 * const + 8 * pointer + kind. A pointer has the size and kind of its
// pointee. KernelParameter::Kind has the same kinds. Each table of pointers on the way there adds `__table`.
enum : unsigned {
  __other,
  __integer,
  __boolean,
  __floating,
  __f16,
  __bf16,
  __pointer = 8,
  __const_data = 16,
  __table = 1 << 24
};

template <unsigned _Code>
struct __is {
  static constexpr unsigned __code = _Code;
};

// No size for other types: a pointee may be incomplete.
template <class _Type, bool = __is_enum(_Type)>
struct __element : __is<__other> {};
template <class _Type>
struct __element<_Type, true> : __is<32 * sizeof(_Type) + __integer> {};

#define __TILESMITH_ELEMENT(_Type, _Size, _Kind) \
  template <>                                    \
  struct __element<_Type, false> : __is<32 * _Size + _Kind> {};
__TILESMITH_ELEMENT(bool, 1, __boolean)
__TILESMITH_ELEMENT(char, 1, __integer)
__TILESMITH_ELEMENT(signed char, 1, __integer)
__TILESMITH_ELEMENT(unsigned char, 1, __integer)
__TILESMITH_ELEMENT(short, 2, __integer)
__TILESMITH_ELEMENT(unsigned short, 2, __integer)
__TILESMITH_ELEMENT(int, 4, __integer)
__TILESMITH_ELEMENT(unsigned, 4, __integer)
__TILESMITH_ELEMENT(long, 8, __integer)
__TILESMITH_ELEMENT(unsigned long, 8, __integer)
__TILESMITH_ELEMENT(long long, 8, __integer)
__TILESMITH_ELEMENT(unsigned long long, 8, __integer)
__TILESMITH_ELEMENT(float, 4, __floating)
__TILESMITH_ELEMENT(double, 8, __floating)
__TILESMITH_ELEMENT(::__half, 2, __f16)
__TILESMITH_ELEMENT(::__nv_bfloat16, 2, __bf16)

template <class _Type>
struct __pointee : __element<_Type> {};
template <class _Type>
struct __pointee<const _Type> : __is<__pointee<_Type>::__code | __const_data> {};
template <class _Type>
struct __pointee<volatile _Type> : __pointee<_Type> {};
template <class _Type>
struct __pointee<const volatile _Type> : __pointee<const _Type> {};

// A pointer to rows, such as `float (*)[4]`, points at floats.
template <class _Type>
struct __rows : __pointee<_Type> {};
template <class _Type, size_t _Size>
struct __rows<_Type[_Size]> : __rows<_Type> {};

#define __TILESMITH_TABLE(_Qualifiers) \
  template <class _Type>               \
  struct __pointee<_Type * _Qualifiers> : __is<__rows<_Type>::__code + __table> {};
__TILESMITH_TABLE()
__TILESMITH_TABLE(const)
__TILESMITH_TABLE(__restrict__)
__TILESMITH_TABLE(const __restrict__)

template <class _Type>
struct __parameter : __is<32 * sizeof(_Type) + __element<_Type>::__code % 32> {};
template <class _Type>
struct __parameter<_Type*> : __is<__rows<_Type>::__code | __pointer> {};
template <class _Type>
struct __parameter<_Type* __restrict__> : __parameter<_Type*> {};

template <unsigned... _Codes>
struct __codes {};

template <class... _Types>
__device__ __codes<__parameter<_Types>::__code...> __parameters_of(void (*)(_Types...));

#if __cplusplus >= 201402
template <class _Codes>
__device__ char __signature;
#else
template <class _Codes>
__global__ void __signature() {}  // C++11 has no variable templates.
#endif

}  // namespace __tilesmith
