// <cstddef> and <stddef.h>.
#pragma once

#ifndef offsetof
#define offsetof(_Type, _Member) ((::size_t)__INTADDR__(&((_Type*)0)->_Member))
#endif

namespace std {
using ::ptrdiff_t, ::size_t;
using nullptr_t = decltype(nullptr);
enum class byte : unsigned char {};
}  // namespace std
