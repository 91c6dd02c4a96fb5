// <utility>, from libcu++.
#pragma once

#include <cuda/std/utility>

namespace std {
using cuda::std::as_const, cuda::std::declval, cuda::std::exchange, cuda::std::get, cuda::std::make_pair,
    cuda::std::pair;

using cuda::std::index_sequence, cuda::std::index_sequence_for, cuda::std::integer_sequence,
    cuda::std::make_index_sequence, cuda::std::make_integer_sequence;
}  // namespace std
