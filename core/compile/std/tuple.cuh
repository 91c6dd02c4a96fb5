// <tuple>, from libcu++. That also declares tuple_size and tuple_element in namespace std.
#pragma once

#include <cuda/std/tuple>

namespace std {
using cuda::std::apply, cuda::std::forward_as_tuple, cuda::std::get, cuda::std::ignore, cuda::std::make_tuple,
    cuda::std::tie, cuda::std::tuple, cuda::std::tuple_cat, cuda::std::tuple_element_t,
    cuda::std::tuple_size_v;
}  // namespace std
