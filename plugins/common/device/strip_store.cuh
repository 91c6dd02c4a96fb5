// Three ways from a warp's registers to a row-major matrix, for a strip of 16 rows by `Columns` of wgmma's
// sums.
//
// Each takes `pair(i)`, the finished values of sums[2 * i] and sums[2 * i + 1], and asks for them in order.
#pragma once

#include "common/device/numeric.cuh"
#include "common/device/tma.cuh"

/// Where a strip goes, in a matrix whose rows have `Pitch` elements.
template <class Element, int Pitch>
struct StripTarget {
  Element* corner;
  int rows_left, columns_left;
};

/// Needs no shared memory. Each store fills whole sectors only if the elements have 32 bits.
template <int Columns, class Element, int Pitch, class Pair>
__device__ __forceinline__ void store_strip_directly(StripTarget<Element, Pitch> to, Pair pair) {
  const int first_row = threadIdx.x % 32 / 4, first_column = threadIdx.x % 4 * 2;
  Element* const first = to.corner + i64{first_row} * Pitch + first_column;
#pragma unroll
  for (int i = 0; i < Columns / 4; ++i) {
    const int down = i % 2 * 8, across = i / 2 * 8;
    const Packet<Element, 2> values = pair(i);
    const int room = first_row + down < to.rows_left ? to.columns_left - first_column : 0;
    Element* const address = first + i64{down} * Pitch + across;
    if constexpr (Pitch % 2 == 0) {
      if (across < room) store_global_packet(address, values);
    } else {
      if (across < room) address[0] = values.at[0];
      if (across + 1 < room) address[1] = values.at[1];
    }
  }
}

/// For rows that TMA can address. `Width` columns at a time go through one of two buffers,
/// so that filling one overlaps the store of the other.
template <class Element, int Width>
class TmaStripStore {
  using Pairs = Packet<Element, 2>[Width / 4];
  static constexpr int row_bytes = Width * sizeof(Element), buffer_bytes = 16 * row_bytes;

 public:
  static constexpr int bytes = 2 * buffer_bytes;

  __device__ explicit TmaStripStore(char* buffers) : buffers_(shared_address(buffers)) {}

  /// The block's shared memory must outlive the stores.
  __device__ ~TmaStripStore() {
    if (lane_ == 0) wait_for_store_reads<0>();
  }

  template <int Columns, class Pair>
  __device__ __forceinline__ void store(const TensorMap& map, TensorMap::Corner corner, Pair pair) {
#pragma unroll
    for (int left = 0; left < Columns; left += Width) {
      Pairs pairs;
#pragma unroll
      for (int i = 0; i < Width / 4; ++i) pairs[i] = pair(left / 4 + i);

      const SharedAddress buffer = buffers_ + (stores_++ & 1) * buffer_bytes;
      if (lane_ == 0) wait_for_store_reads<1>();
      __syncwarp();
      fill(buffer, pairs);
      publish_shared_writes();
      __syncwarp();
      if (lane_ == 0) map.store({corner.x + left, corner.y, corner.z}, buffer);
    }
  }

 private:
  __device__ __forceinline__ void fill(SharedAddress buffer, const Pairs& pairs) const {
    const auto place = [buffer](int row, int column) {
      return swizzled<row_bytes>(buffer + row * row_bytes + column * sizeof(Element));
    };
    if constexpr (sizeof(Element) == 2) {
      const auto word = [&pairs](int i) { return same_bits<unsigned>(pairs[i]); };
#pragma unroll
      for (int i = 0; i < Width / 4; i += 4) {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         place(lane_ % 16, 4 * i + lane_ / 16 * 8)),
                     "r"(word(i)), "r"(word(i + 1)), "r"(word(i + 2)), "r"(word(i + 3))
                     : "memory");
      }
    } else {
#pragma unroll
      for (int i = 0; i < Width / 4; ++i) {
        asm volatile(
            "st.shared.v2.f32 [%0], {%1, %2};" ::"r"(place(lane_ / 4 + i % 2 * 8, i / 2 * 8 + lane_ % 4 * 2)),
            "f"(pairs[i].at[0]), "f"(pairs[i].at[1])
            : "memory");
      }
    }
  }

  SharedAddress buffers_;
  int lane_ = threadIdx.x % 32;
  unsigned stores_ = 0;
};

/// For 16-bit elements in rows of any length. Up to `Width` columns at a time go through a buffer in which
/// each element has the alignment that it will have in the matrix. So all but the ends of a row move 16 bytes
/// at a time.
template <class Element, int Pitch, int Width>
class RealigningStripStore {
  static_assert(sizeof(Element) == 2 && Width <= 128, "half a warp moves a row");
  // The further 8 keep the rows of a fragment in different banks.
  static constexpr int pitch = Width + Pitch % 8 + (Pitch % 8 < 4 ? 8 : 0);

 public:
  static constexpr int bytes = 2 * (16 * pitch + 8);

  __device__ explicit RealigningStripStore(char* buffer) : buffer_(reinterpret_cast<Element*>(buffer)) {}

  template <int Columns, class Pair>
  __device__ __forceinline__ void store(StripTarget<Element, Pitch> to, Pair pair) const {
    const int skew = reinterpret_cast<unsigned long long>(to.corner) / 2 % 8;
#pragma unroll
    for (int left = 0; left < Columns; left += Width) {
      Element* const first = buffer_ + skew + lane_ / 4 * pitch + lane_ % 4 * 2;
#pragma unroll
      for (int i = 0; i < Width / 4; ++i) {
        if (left + 4 * i >= Columns) continue;
        const Packet<Element, 2> values = pair(left / 4 + i);
        Element* const address = first + i % 2 * 8 * pitch + i / 2 * 8;
        if constexpr (Pitch % 2 == 0) {
          store_packet(address, values);
        } else {
          address[0] = values.at[0];
          address[1] = values.at[1];
        }
      }
      __syncwarp();
      move_rows(
          {to.corner + left, to.rows_left, smaller(smaller(Width, Columns - left), to.columns_left - left)},
          skew);
      __syncwarp();
    }
  }

 private:
  /// A lane moves one packet of a row's body, and one element of its head or tail. Rows 8 apart are aligned
  /// alike.
  __device__ __forceinline__ void move_rows(StripTarget<Element, Pitch> to, int skew) const {
    const int slot = lane_ % 16;
#pragma unroll
    for (int pass = 0; pass < 4; ++pass) {
      const int first_row = 2 * pass + lane_ / 16;
      const int head = -(skew + first_row * pitch) & 7, body = head + 8 * slot;
      const int end = slot < 8 ? slot : head + larger(to.columns_left - head, 0) / 8 * 8 + slot - 8;
      const bool has_body = body + 8 <= to.columns_left;
      const bool has_end = end < to.columns_left && (slot >= 8 || slot < head);
#pragma unroll
      for (int down = 0; down < 16; down += 8) {
        const int row = first_row + down;
        const Element* const from = buffer_ + skew + row * pitch;
        Element* const line = to.corner + i64{row} * Pitch;
        if (row < to.rows_left && has_body) store_global_packet(line + body, load_packet<8>(from + body));
        if (row < to.rows_left && has_end) line[end] = from[end];
      }
    }
  }

  Element* buffer_;
  int lane_ = threadIdx.x % 32;
};
