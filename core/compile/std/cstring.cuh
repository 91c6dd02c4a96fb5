// What device code can use of <cstring> and <string.h>.
#pragma once

namespace std {
using ::memcpy, ::memset;
}  // namespace std
