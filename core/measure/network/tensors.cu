// Converts the tensors between the reference steps of a network, and measures the error of its outputs.
#include "../verify/encode.cuh"
#include "../verify/grid_loop.cuh"
#include "tensor_types.hpp"

using namespace tilesmith::inspector;

__device__ Count converted(Type type, double value, const Coarsening& coarsening) {
  if (value != value) return ~Count{0};  // A NaN in every floating type.
  if (!is_floating(type) || value == 0 || !isfinite(value)) return encode(type, value);
  if (coarsening.step > 0) value = rint(value / coarsening.step) * coarsening.step;
  const int shift = value == 0 ? 0 : coarsening.bits - 1 - ilogb(value);
  return encode(type, ldexp(rint(ldexp(value, shift)), -shift));
}

extern "C" __global__ void convert_elements(Span to, Span from, Coarsening coarsening) {
  for_each_index(to.count, [&](Count i) {
    const Count bits = load_bits(from, i);
    const bool is_copy = to.type == from.type && !is_floating(to.type);  // A double cannot hold all integers.
    store_bits(to, i, is_copy ? bits : converted(to.type, decode(from.type, bits), coarsening));
  });
}

extern "C" __global__ void sum_errors(Span found, Span exact, ErrorSums* total) {
  ErrorSums mine{};
  for_each_index(found.count, [&](Count i) {
    const double value = decode(found.type, load_bits(found, i));
    const double wanted = decode(exact.type, load_bits(exact, i));
    if (isfinite(wanted)) {
      mine.squared_errors += (value - wanted) * (value - wanted);  // A NaN stays in the sum.
      mine.squares += wanted * wanted;
      ++mine.finite;
    } else if (value != wanted && (value == value || wanted == wanted)) {
      ++mine.other_mismatches;
    }
  });
  if (mine.finite + mine.other_mismatches == 0) return;
  atomicAdd(&total->squared_errors, mine.squared_errors);
  atomicAdd(&total->squares, mine.squares);
  atomicAdd(&total->finite, mine.finite);
  atomicAdd(&total->other_mismatches, mine.other_mismatches);
}
