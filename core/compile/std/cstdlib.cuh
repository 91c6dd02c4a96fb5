// What device code can use of <cstdlib> and <stdlib.h>.
#pragma once

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647

namespace std {
using ::abs, ::labs, ::llabs, ::malloc, ::free;
}  // namespace std
