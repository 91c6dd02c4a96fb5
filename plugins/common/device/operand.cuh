// How a block reads one operand of a product, a slice of BLOCK_K terms at a time.
//
// An operand is a tile of `rows` x `depth` elements: rows of A, or columns of B. Its type provides
//   Element, rows, depth
//   k_major, vector  whether packets run along k or along the rows, and their length
//   row(i)           what is worth working out once for row i. Rows past the end of the problem repeat
//                    an earlier one: their results are dropped, so the main loop need not test for them
//   locate(row, k)   where the packet that starts there is
#pragma once

#include "common/device/numeric.cuh"

template <class Element>
struct Location {
  const Element* address;
  bool present;  ///< If not, the packet is all zeros and `address` must not be read.
};

/// A tile of a dense matrix, stored as [row, k] if `KMajor` and else as [k, row]. It covers one of
/// `Parts` runs of whole slices of the matrix's `Depth` terms.
template <class Stored, int Rows, int Depth, bool KMajor, int Vector, int Parts = 1>
class MatrixOperand {
 public:
  using Element = Stored;
  using Row = typename Select<(Depth < (1 << 21)), unsigned, i64>::Type;  // Bytes from the tile's corner.
  static constexpr int rows = Rows, depth = Parts == 1 ? Depth : round_up(ceil_div(Depth, Parts), BLOCK_K),
                       vector = Vector;
  static constexpr bool k_major = KMajor;
  static_assert(!KMajor || Depth % Vector == 0, "a packet must not straddle two rows");

  __device__ MatrixOperand(const Element* matrix, i64 matrix_rows, i64 first_row, int part = 0)
      : corner_(matrix +
                (KMajor ? first_row * Depth + part * depth : part * depth * matrix_rows + first_row)),
        k_stride_(KMajor ? 1 : matrix_rows),
        terms_left_(Depth - part * depth),
        last_row_(static_cast<int>(smaller<i64>(matrix_rows - first_row, Rows)) - (KMajor ? 1 : Vector)) {}

  __device__ Row row(int i) const {
    Row offset = static_cast<Row>(smaller(i, last_row_)) * (KMajor ? Depth : 1) * sizeof(Element);
    // Hides where the offset came from. The compiler would otherwise work it out again for every slice.
    if constexpr (sizeof(Row) == 4) asm("" : "+r"(offset));
    return offset;
  }

  __device__ Location<Element> locate(Row row, int k) const {
    const char* address = reinterpret_cast<const char*>(corner_ + k * k_stride_) + row;
    return {reinterpret_cast<const Element*>(address), Depth % (Parts * BLOCK_K) == 0 || k < terms_left_};
  }

 private:
  const Element* corner_;
  i64 k_stride_;
  int terms_left_, last_row_;
};

/// One thread's share of each slice of an operand. Neighbouring threads take neighbouring packets.
template <class Operand>
class SliceReader {
 public:
  using Element = typename Operand::Element;
  static constexpr int vector = Operand::vector;
  static constexpr int lines = Operand::k_major ? Operand::rows : BLOCK_K;
  static constexpr int line_length = Operand::k_major ? BLOCK_K : Operand::rows;
  static constexpr int line_packets = line_length / vector;
  static constexpr int count = ceil_div(lines * line_packets, THREADS);
  static_assert(line_length % vector == 0, "packets must tile a slice");

  struct Held {
    Packet<Element, vector> packets[count];
  };

  __device__ explicit SliceReader(const Operand& operand) : operand_(operand) {
#pragma unroll
    for (int i = 0; i < count; ++i) rows_[i] = operand.row(row(i));
  }

  // The place of this thread's i-th packet. The first forms show the compiler what the packets share.
  __device__ static int line(int i) {
    if constexpr (THREADS % line_packets == 0)
      return threadIdx.x / line_packets + i * (THREADS / line_packets);
    else
      return (threadIdx.x + i * THREADS) / line_packets;
  }
  __device__ static int along(int i) {
    if constexpr (THREADS % line_packets == 0)
      return threadIdx.x % line_packets * vector;
    else
      return (threadIdx.x + i * THREADS) % line_packets * vector;
  }
  __device__ static int row(int i) {
    return Operand::k_major ? line(i) : along(i);
  }
  __device__ static int k(int i) {
    return Operand::k_major ? along(i) : line(i);
  }
  __device__ static bool has(int i) {
    return (i + 1) * THREADS <= lines * line_packets || line(i) < lines;
  }

  __device__ Location<Element> locate(int i, int slice) const {
    return operand_.locate(rows_[i], slice * BLOCK_K + k(i));
  }

  __device__ __forceinline__ Held fetch(int slice, bool wanted = true) const {
    Held held{};
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const auto [address, present] = locate(i, slice);
      if (has(i) && present && wanted) held.packets[i] = load_packet<vector>(address);
    }
    return held;
  }

 private:
  Operand operand_;
  typename Operand::Row rows_[count];
};
