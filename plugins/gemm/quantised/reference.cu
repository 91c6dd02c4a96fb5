// C = activation(epilogue(A * B + bias)), in f64. B is (code - zero) * scale.
#include "../../common/device/reference.cuh"

/// Field `i` of a row that begins at byte `row`. Words are little-endian, so they can be read as bytes.
__device__ inline int field_at(const void* buffer, reference::Index row, reference::Index i) {
  const unsigned char byte = static_cast<const unsigned char*>(buffer)[row + i * CODE_BITS / 8];
  return CODE_BITS == 8 ? byte : i % 2 == 0 ? byte % 16 : byte / 16;
}

/// The same in a buffer of [rows, words along N].
__device__ inline int field_of_column(const void* buffer, reference::Index row, reference::Index column) {
  constexpr int awq_places[] = {0, 4, 1, 5, 2, 6, 3, 7};
  const reference::Index row_bytes = (reference::Index{N} * CODE_BITS + 31) / 32 * 4;
  return field_at(buffer, row * row_bytes, IS_AWQ ? column / 8 * 8 + awq_places[column % 8] : column);
}

template <class In>
__device__ double weight_at(const void* b, const In* scales, const void* zeros, const int* g_idx,
                            reference::Index k, reference::Index column) {
  using namespace reference;
  const Index groups = (Index{K} + GROUP_SIZE - 1) / GROUP_SIZE, per_word = 32 / CODE_BITS;
  const Index group = !HAS_G_IDX          ? k / GROUP_SIZE
                      : g_idx[k] < 0      ? 0
                      : g_idx[k] < groups ? g_idx[k]
                                          : groups - 1;
  const Index blob_bytes = (Index{GROUP_SIZE} * CODE_BITS + 7) / 8;
  const int code = IS_NBITS ? field_at(b, (column * groups + k / GROUP_SIZE) * blob_bytes, k % GROUP_SIZE)
                   : IS_AWQ ? field_of_column(b, k, column)
                            : field_at(b, (k / per_word * N + column) * 4, k % per_word);

  const int codes = 1 << CODE_BITS;
  double zero = codes / 2.0;
  if (HAS_FLOATING_ZEROS) zero = widen(static_cast<const In*>(zeros)[column * groups + group]);
  if (HAS_PACKED_ZEROS) {
    zero = IS_NBITS ? field_at(zeros, column * ((groups * CODE_BITS + 7) / 8), group)
                    : (field_of_column(zeros, group, column) + (ZEROS_ARE_ONE_LESS ? 1 : 0)) % codes;
  }
  const double scale = widen(scales[IS_NBITS ? column * groups + group : group * N + column]);
  return (code - zero) * scale;
}

template <class In, class Bias, reference::Activation Kind, class Finish = const Bias*>
__global__ void quantised_reference(reference::Index m,
                                    const In* a,  // [m, K]
                                    const void* b, const In* scales,
                                    const void* zeros,                            // Or null
                                    const int* g_idx,                             // [K], or null
                                    typename reference::Just<Finish>::Type bias,  // [N], null, or an Epilogue
                                    float* c) {                                   // [m, N]
  using namespace reference;
  constexpr int band_rows = 16;  // They share the work of unpacking a weight.
  for (Index task = thread_index(); task < (m + band_rows - 1) / band_rows * N; task += thread_count()) {
    const Index column = task % N, first_row = task / N * band_rows;
    double sums[band_rows] = {};
    for (Index k = 0; k < K; ++k) {
      const double weight = weight_at(b, scales, zeros, g_idx, k, column);
      for (int i = 0; i < band_rows; ++i) {
        if (first_row + i < m) sums[i] += widen(a[(first_row + i) * K + k]) * weight;
      }
    }
    for (int i = 0; i < band_rows; ++i) {
      const Index row = first_row + i;
      const Place place{.output = row * N + column, .row = row, .channel = column, .image_channel = column};
      if (row < m) c[place.output] = static_cast<float>(activate(Kind, finish(sums[i], bias, place)));
    }
  }
}
