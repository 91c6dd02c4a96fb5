// Fills buffers and compares outputs on the GPU, so that only a verdict travels to the host.
// The element type is a run-time argument: these kernels wait for memory, and one compile serves all
// problems.
#include "encode.cuh"
#include "grid_loop.cuh"

using namespace tilesmith::inspector;

// ---- Elements of any type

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

// Bits that depend only on the seed and the index (the SplitMix64 finaliser).
__device__ Count random_bits(Count seed, Count i) {
  Count z = seed + (i + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

__device__ double unit_random(Count seed, Count i) {
  return static_cast<double>(random_bits(seed, i) >> 11) * 0x1p-53;
}

__device__ double one_of_two_values(const FillRecipe& recipe, Count i) {
  const Count period = recipe.diagonals;
  if (period != 0 && i / recipe.columns % period == i % recipe.columns % period) return recipe.high;
  const bool mirrors_neighbour = recipe.balanced && i % recipe.columns % 2 == 1;
  const double random = unit_random(recipe.seed, mirrors_neighbour ? i - 1 : i);
  if (random >= recipe.density) return 0;
  return (random < recipe.density / 2) != mirrors_neighbour ? recipe.low : recipe.high;
}

__device__ Count uniform_element(Type type, const FillRecipe& recipe, Count i) {
  const double random = unit_random(recipe.seed, i), width = recipe.high - recipe.low;
  if (!is_floating(type)) {
    if (width >= 0x1p64) return random_bits(recipe.seed, i);  // A double has too few bits for these.
    return encode(type, floor(recipe.low + random * (width + 1)));
  }
  const Count bits = encode(type, recipe.low + random * width);
  if (recipe.nudge == 0) return bits;
  const double factor = random_bits(recipe.seed, i) % 2 == 0 ? 1 + recipe.nudge : 1 - recipe.nudge;
  return encode(type, fmin(fmax(decode(type, bits) * factor, recipe.low), recipe.high));
}

__device__ Count fill_element(Type type, const FillRecipe& recipe, Count i) {
  switch (recipe.pattern) {
    case Pattern::zeros:
      return 0;
    case Pattern::iota:
      return encode(type, static_cast<double>(i));
    case Pattern::two_values:
      return encode(type, one_of_two_values(recipe, i));
    default:
      return uniform_element(type, recipe, i);
  }
}

extern "C" __global__ void fill_buffer(Span span, FillRecipe recipe) {
  for_each_index(span.count, [&](Count i) { store_bits(span, i, fill_element(span.type, recipe, i)); });
}

// ---- Checking

// `least` and `most` are the limits of the output's type.
extern "C" __global__ void summarize_expected(Span span, double least, double most, Summary* total) {
  __shared__ unsigned binades[kBinades];
  for (unsigned b = threadIdx.x; b < kBinades; b += blockDim.x) binades[b] = 0;
  __syncthreads();

  double sum_of_squares = 0;
  Count finite = 0, not_a_number = 0, overflows = 0;
  for_each_index(span.count, [&](Count i) {
    const Count bits = load_bits(span, i);
    const double value = decode(span.type, bits);
    if (is_poison(span.type, bits)) return;
    if (isnan(value)) ++not_a_number;
    if (value < least || value > most) ++overflows;
    if (!isfinite(value)) return;
    ++finite;
    sum_of_squares += value * value;
    atomicAdd(&binades[binade_of(value)], 1U);
  });
  __syncthreads();

  if (finite != 0) atomicAdd(&total->sum_of_squares, sum_of_squares);
  if (finite != 0) atomicAdd(&total->finite, finite);
  if (not_a_number != 0) atomicAdd(&total->not_a_number, not_a_number);
  if (overflows != 0) atomicAdd(&total->overflows, overflows);
  for (unsigned b = threadIdx.x; b < kBinades; b += blockDim.x) {
    if (binades[b] != 0) atomicAdd(&total->binades[b], Count{binades[b]});
  }
}

// An element passes only if it is shown to be right, so a NaN never does.
extern "C" __global__ void compare_output(Span output, Span expected, Limit limit, Mismatches* total) {
  const auto* scales = reinterpret_cast<const double*>(limit.scales);
  count_mismatches(output.count, total, [&](Count i) {
    const Count got_bits = load_bits(output, i), want_bits = load_bits(expected, i);
    if (is_poison(expected.type, want_bits) && is_poison(output.type, got_bits)) return true;
    // A double cannot tell all 64-bit integers apart.
    const bool same_integers = !is_floating(output.type) && output.type == expected.type;
    if (same_integers && limit.rtol == 0 && limit.atol == 0) return got_bits == want_bits;
    const double got = decode(output.type, got_bits), want = decode(expected.type, want_bits);
    const double allowed = limit.rtol * fabs(want) + limit.atol + limit.share * scales[binade_of(want)];
    if (isfinite(want) && isfinite(got) && fabs(got - want) <= allowed) return true;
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

extern "C" __global__ void do_nothing() {}

// ---- Arriving late

// Lets the next kernel start at once, if it overlaps, and only after `delay` cycles inverts every bit of the
// buffers, whose spans count bytes. Run twice, it leaves them as they were.
extern "C" __global__ void invert_late(const Span* buffers, Count count, long long delay) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); clock64() - start < delay;) {
  }
  for (const Span* buffer = buffers; buffer != buffers + count; ++buffer) {
    auto* words = reinterpret_cast<Count*>(buffer->address);
    auto* rest = reinterpret_cast<unsigned char*>(words + buffer->count / 8);
    for_each_index(buffer->count / 8, [&](Count i) { words[i] = ~words[i]; });
    for_each_index(buffer->count % 8, [&](Count i) { rest[i] = ~rest[i]; });
  }
}
