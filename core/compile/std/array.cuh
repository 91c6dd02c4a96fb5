// <array>, from libcu++.
#pragma once

#include <cuda/std/array>

namespace std {
using cuda::std::array, cuda::std::get, cuda::std::to_array;
}  // namespace std
