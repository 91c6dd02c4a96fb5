// Fills buffers and compares outputs on the GPU, so that only a verdict travels to the host.
// The element type is a run-time argument: these kernels wait for memory, and one compile serves all
// problems.
#include "elements.hpp"
#include "grid_loop.cuh"

using namespace tilesmith::inspector;

// ---- Elements of any type

// Rounds to the nearest. `value` is not NaN.
__device__ Count encode(Type type, double value) {
  switch (type) {
    case Type::e4m3: {  // It has no infinity, and saturates.
      const double size = fmin(fabs(value), 448.0);
      const int exponent = max(ilogb(size), -6);
      return (value < 0 ? 0x80 : 0) + 8 * (exponent + 6) + __double2int_rn(ldexp(size, 3 - exponent));
    }
    case Type::f16: {
      unsigned short bits;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(static_cast<float>(value)));
      return bits;
    }
    case Type::bf16: {
      const unsigned bits = __float_as_uint(value);
      return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    }
    case Type::f32:
      return __float_as_uint(value);
    case Type::f64:
      return __double_as_longlong(value);
    case Type::boolean:
      return value != 0;
    default:
      return value < 0 ? static_cast<Count>(static_cast<long long>(value)) : static_cast<Count>(value);
  }
}

__device__ bool is_poison(Type type, Count bits) {
  const Count every_byte = 0x0101010101010101ULL >> (64 - 8 * bytes_of(type));
  return bits == every_byte * (is_floating(type) ? kFloatPoison : kIntegerPoison);
}

// ---- Gathering what the threads found

template <class Passes>
__device__ void count_mismatches(Count count, Mismatches* total, Passes passes) {
  Mismatches mine{};
  for_each_index(count, [&](Count i) {
    if (!passes(i) && mine.count++ == 0) mine.first_inverted = ~i;
  });
  if (mine.count == 0) return;
  atomicAdd(&total->count, mine.count);
  atomicMax(&total->first_inverted, mine.first_inverted);
}

// ---- Filling

// A number in [0, 1) that depends only on the seed and the index (the SplitMix64 finaliser).
__device__ double unit_random(Count seed, Count i) {
  Count z = seed + (i + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return ((z ^ (z >> 31)) >> 11) * 0x1p-53;
}

__device__ double fill_value(Type type, const FillRecipe& recipe, Count i) {
  const double random = unit_random(recipe.seed, i);
  switch (recipe.pattern) {
    case Pattern::zeros:
      return 0;
    case Pattern::iota:
      return i;
    case Pattern::sparse_signs:
      if (random >= recipe.density) return 0;
      return random < recipe.density / 2 && recipe.low < 0 ? -1 : 1;
    default:
      if (is_floating(type)) return recipe.low + random * (recipe.high - recipe.low);
      return floor(recipe.low + random * (recipe.high - recipe.low + 1));
  }
}

extern "C" __global__ void fill_buffer(Span span, FillRecipe recipe) {
  for_each_index(span.count,
                 [&](Count i) { store_bits(span, i, encode(span.type, fill_value(span.type, recipe, i))); });
}

// ---- Checking

extern "C" __global__ void summarize_expected(Span span, Summary* total) {
  Summary mine{};
  for_each_index(span.count, [&](Count i) {
    const Count bits = load_bits(span, i);
    const double value = decode(span.type, bits);
    if (is_poison(span.type, bits)) return;
    if (isnan(value)) {
      ++mine.not_a_number;
    } else if (isfinite(value)) {
      ++mine.finite;
      mine.sum_of_squares += value * value;
    }
  });
  if (mine.finite != 0) atomicAdd(&total->sum_of_squares, mine.sum_of_squares);
  if (mine.finite != 0) atomicAdd(&total->finite, mine.finite);
  if (mine.not_a_number != 0) atomicAdd(&total->not_a_number, mine.not_a_number);
}

// An element passes only if it is shown to be right, so a NaN never does.
extern "C" __global__ void compare_output(Span output, Span expected, double rtol, double atol,
                                          Mismatches* total) {
  count_mismatches(output.count, total, [&](Count i) {
    const Count got_bits = load_bits(output, i), want_bits = load_bits(expected, i);
    if (is_poison(expected.type, want_bits) && is_poison(output.type, got_bits)) return true;
    // A double cannot tell all 64-bit integers apart.
    const bool same_integers = !is_floating(output.type) && output.type == expected.type;
    if (same_integers && rtol == 0 && atol == 0) return got_bits == want_bits;
    const double got = decode(output.type, got_bits), want = decode(expected.type, want_bits);
    if (isfinite(want) && fabs(got - want) <= atol + rtol * fabs(want)) return true;
    return is_floating(output.type) && got == decode(output.type, encode(output.type, want));
  });
}

// Compares with the same words at `original`, or if that is 0 with a 16-bit pattern laid over even addresses.
extern "C" __global__ void compare_words(Span span, Count original, unsigned pattern, Mismatches* total) {
  count_mismatches(span.count, total, [&](Count i) {
    if (original != 0) return load_bits(span, i) == load_bits({original, span.count, span.type}, i);
    return load_bits(span, i) == ((pattern >> (8 * ((span.address + i) & 1))) & 0xFF);
  });
}

// Gives the value, then 1 if it is still poison.
extern "C" __global__ void read_element(Span span, Count i, double* result) {
  result[0] = decode(span.type, load_bits(span, i));
  result[1] = is_poison(span.type, load_bits(span, i));
}
