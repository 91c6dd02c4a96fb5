// Brings an epilogue's first large operand, such as a residual, into shared memory by TMA.
//
// Each reader, a warp or a warpgroup, has a slot for each of its slabs in the next `staged_tiles` tiles. It
// refills a slot itself as soon as it has read it, so about a whole tile is always on its way, and the
// producer never waits for an epilogue.
#pragma once

#include "common/device/epilogue.cuh"
#include "common/device/hopper/skeleton.cuh"

namespace hopper {

/// A slot holds `Rows` x `Columns` elements, as boxes that are `Width` wide and swizzled over that width.
template <class Element, int Rows, int Columns, int Width>
struct OperandSlot {
  static constexpr int row_bytes = Width * sizeof(Element), box_bytes = Rows * row_bytes;
  static constexpr int width = Width, boxes = Columns / Width, bytes = boxes * box_bytes;
  static_assert(Rows % 8 == 0 && Columns % Width == 0, "boxes are whole patterns of the swizzle");

  const char* start;

  /// The swizzle repeats after 8 rows, so `further_rows`, a multiple of 8, can be an immediate offset.
  __device__ const Element* at(unsigned row, unsigned column, int further_rows = 0) const {
    return reinterpret_cast<const Element*>(
        start + column / Width * box_bytes + further_rows * row_bytes +
        swizzled<row_bytes>(row * row_bytes + column % Width * sizeof(Element)));
  }
};

/// Sets the one operand of `Which`.
template <unsigned Which>
__device__ __forceinline__ void set_operand(OperandValues& values, float value) {
#pragma unroll
  for (int i = 0; i < OperandValues::count; ++i) {
    if (Which >> i & 1) values.at[i] = value;
  }
}

/// It takes the first `bytes` of the skeleton's buffers.
template <class P, class Slot, int Readers>
class StagedOperand {
  static constexpr int slots = P::staged_tiles * P::slabs, turns_apart = P::ping_pong ? 2 : 1;
  static constexpr int barriers_start = Readers * slots * Slot::bytes;

 public:
  /// The barriers get so much room that what follows stays aligned for a swizzle.
  static constexpr int bytes = slots > 0 ? barriers_start + 1024 : 0;
  /// From a tile to the next one that takes its slots.
  static constexpr unsigned lead = P::staged_tiles * turns_apart;

  __device__ explicit StagedOperand(int reader) : first_(reader * slots) {}

  /// One thread of the reader calls this, and meets the others before any of them waits. `request(turn,
  /// slab)` must call `load` if the reader will store that slab.
  template <class Request>
  __device__ __forceinline__ void start(unsigned first_turn, Request request) const {
#pragma unroll
    for (int i = 0; i < slots; ++i) barrier(first_ + i).init(1);
    publish_barriers();
#pragma unroll 1
    for (int i = 0; i < slots; ++i) request(first_turn + i / P::slabs * turns_apart, i % P::slabs);
  }

  /// One thread calls this, once all have read the slot. The map's box has `rows` rows.
  template <int Axes>
  __device__ __forceinline__ void load(unsigned turn, int slab, const TensorMap& map,
                                       TensorMap::Corner corner, int rows) const {
    const int i = index(turn, slab);
    barrier(i).arrive_expecting(Slot::boxes * rows * Slot::row_bytes);
#pragma unroll
    for (int box = 0; box < Slot::boxes; ++box, corner.x += Slot::width)
      map.load<Axes>(shared_address(slot(i)) + box * Slot::box_bytes, corner, barrier(i));
  }

  __device__ __forceinline__ Slot wait(unsigned turn, int slab) const {
    barrier(index(turn, slab)).wait(turn / lead % 2);
    return {slot(index(turn, slab))};
  }

 private:
  __device__ int index(unsigned turn, int slab) const {
    return first_ + turn % lead / turns_apart * P::slabs + slab;
  }
  __device__ static char* slot(int i) {
    return shared_memory() + P::buffers_start + i * Slot::bytes;
  }
  __device__ static Barrier barrier(int i) {
    return {shared_address(slot(0) + barriers_start) + 8 * i};
  }

  int first_;
};

}  // namespace hopper
