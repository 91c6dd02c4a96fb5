// Takes a slab's sums, which have a row for each filter, to y. They are transposed through shared memory,
// where the pool finds its windows, and leave in packets of neighbouring filters, which NCHW takes apart
// again.
#pragma once

#include "conv2d/halo/operands.cuh"

using SlabSums = float[PIXELS / 2];

class SlabWriter {
  static constexpr int warps = writing_warps, threads = 32 * warps, width = 16 * warps;
  static constexpr int pitch = width + 16 / sizeof(OUT_DTYPE);  // Keeps 8 pixels in different banks.
  static constexpr int vector = widest_packet<OUT_DTYPE>(NHWC ? FILTERS : 0);
  static constexpr unsigned pixel_packets = width / vector, pixels_at_once = threads / pixel_packets;

 public:
  static constexpr int warpgroup_bytes = 4 / warps * STAGED_PIXELS * pitch * sizeof(OUT_DTYPE);

  /// `buffer` has `warpgroup_bytes`, and `barrier` is a name that only this warpgroup uses.
  __device__ SlabWriter(int batch, Finish finish, OUT_DTYPE* y, char* buffer, int barrier)
      : batch_(batch),
        finish_(finish),
        y_(y),
        barrier_(barrier),
        buffer_(reinterpret_cast<OUT_DTYPE*>(buffer) +
                threadIdx.x % warpgroup_threads / threads * STAGED_PIXELS * pitch) {}

  __device__ void meet() const {
    if constexpr (warps == 1) __syncwarp();
    if constexpr (warps > 1) wait_at_named_barrier<threads>(barrier_);
  }

  /// `biases` and `operands` are those of this lane's two filters. `refill` is called once all have read
  /// `slot`.
  template <class Refill>
  __device__ __forceinline__ void store(const SlabSums& sums, const float (&biases)[2],
                                        const FilterOperands& operands, Tile tile, int slab_filter,
                                        PixelSlot slot, Refill refill) const {
    // Neighbouring threads follow the innermost axis of y.
    const int in_buffer = (NHWC ? threadIdx.x : threadIdx.x / pixels_at_once) % pixel_packets * vector;
    const int filter = slab_filter + threadIdx.x % warpgroup_threads / threads * width + in_buffer;
    OUT_DTYPE* const corner = y_ + tile.image * out_image_size + output_offset(filter, tile.row, tile.column);
    const Target to{corner, FILTERS - filter, filter < FILTERS ? smaller(batch_ - tile.image, TILE_N) : 0,
                    smaller(OUT_H - tile.row, TILE_H), smaller(OUT_W - tile.column, TILE_W)};
#pragma unroll
    for (int first = 0; first < PIXELS; first += STAGED_PIXELS) {
      const int count = smaller(STAGED_PIXELS, PIXELS - first);
      meet();
      stage(sums, biases, first, count, [&](auto& values, int pixel) {
        if constexpr (Finish::has_expression) operands.take(values, finish_, batch_, tile, pixel, slot);
      });
      meet();
      if (first + count == PIXELS) refill();
      if constexpr (pooled) {
        move_pooled(to, buffer_ + in_buffer, tile);
      } else {
        move(to, buffer_ + in_buffer, first, count);
      }
    }
  }

 private:
  using Outputs = Packet<OUT_DTYPE, vector>;

  /// This thread's part of y: from its first filter at the tile's corner, with how much is left along each
  /// axis.
  struct Target {
    OUT_DTYPE* corner;
    int filters, images, rows, columns;

    __device__ bool has(int image, int row, int column) const {
      return image < images && row < rows && column < columns;
    }

    __device__ __forceinline__ void store_if(bool condition, int image, int row, int column,
                                             Outputs outputs) const {
      OUT_DTYPE* const first = corner + (image * out_image_size + output_offset(0, row, column));
      if constexpr (NHWC) {
        store_global_packet_if(condition, first, outputs);
      } else if (condition) {
#pragma unroll
        for (int f = 0; f < vector; ++f) {
          if (FILTERS % vector == 0 || f < filters) first[output_offset(f, 0, 0)] = outputs.at[f];
        }
      }
    }
  };

  /// The first staged pixel that this thread moves. What follows from it is worked out before the products,
  /// unless the sums need those registers.
  __device__ static unsigned first_pixel() {
    unsigned thread = threadIdx.x;
    if constexpr (SLABS * PIXELS > 256) asm volatile("" : "+r"(thread));
    return NHWC ? thread % threads / pixel_packets : thread % pixels_at_once;
  }

  template <class TakeOperands>
  __device__ __forceinline__ void stage(const SlabSums& sums, const float (&biases)[2], int first, int count,
                                        TakeOperands take_operands) const {
    const int lane = threadIdx.x % 32;
    OUT_DTYPE* const strip = buffer_ + threadIdx.x / 32 % warps * 16;
#pragma unroll
    for (int pixel = 0; pixel < count; pixel += 8) {
      OperandValues operands[4][1];
      take_operands(operands, first + pixel);
      Packet<OUT_DTYPE, 2> pairs[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto finished = [&](int i) {
          return finish_(sums[(first + pixel) / 2 + 2 * half + i], biases[half], 1,
                         operands[2 * half + i][0]);
        };
        pairs[half] = pair_from_floats<OUT_DTYPE>(finished(0), finished(1));
      }
      transpose(strip + pixel * pitch, pairs, lane);
    }
  }

  /// Writes 16 filters of 8 pixels.
  template <class Element>
  __device__ __forceinline__ static void transpose(Element* to, const Packet<Element, 2> (&pairs)[2],
                                                   int lane) {
    if constexpr (sizeof(Element) == 2) {
      asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(
                       shared_address(to + lane % 8 * pitch + lane / 8 % 2 * 8)),
                   "r"(same_bits<unsigned>(pairs[0])), "r"(same_bits<unsigned>(pairs[1]))
                   : "memory");
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        to[(lane % 4 * 2 + i % 2) * pitch + lane / 4 + i / 2 * 8] = pairs[i / 2].at[i % 2];
    }
  }

  __device__ __forceinline__ static void move(Target to, const OUT_DTYPE* from, int first, int count) {
    constexpr int burst = 4;  // Packets that a thread reads before it writes any.
    constexpr int unroll = vector * sizeof(OUT_DTYPE) == 16 ? 2 : 1;
#pragma unroll unroll
    for (int done = 0; done < count; done += burst * pixels_at_once) {
      const unsigned first_staged = done + first_pixel();
      Outputs packets[burst];
#pragma unroll
      for (int i = 0; i < burst; ++i)
        packets[i] = load_packet<vector>(
            from + smaller<unsigned>(first_staged + i * pixels_at_once, STAGED_PIXELS - 1) * pitch);
#pragma unroll
      for (int i = 0; i < burst; ++i) {
        const unsigned staged = first_staged + i * pixels_at_once, pixel = first + staged;
        const int image = TILE_N > 1 ? pixel / (BOX_H * BOX_W) : 0, row = pixel / BOX_W - image * BOX_H,
                  column = pixel % BOX_W;
        to.store_if(staged < count && to.has(image, row, column), image, row, column, packets[i]);
      }
    }
  }

  /// Rounding never swaps two values, so the largest of the rounded ones is the right output.
  __device__ __forceinline__ static void move_pooled(Target to, const OUT_DTYPE* from, Tile tile) {
#pragma unroll 1
    for (unsigned i = first_pixel(); i < TILE_N * TILE_H * TILE_W; i += pixels_at_once) {
      const int image = i / (TILE_H * TILE_W), row = i / TILE_W % TILE_H, column = i % TILE_W;
      if (!to.has(image, row, column)) continue;
      Outputs best;
#pragma unroll
      for (int j = 0; j < POOL_H * POOL_W; ++j) {
        const int down = window_row(tile.row + row, j / POOL_W) - tile.sum_row();
        const int across = window_column(tile.column + column, j % POOL_W) - tile.sum_column();
        const Outputs next = load_packet<vector>(from + ((image * BOX_H + down) * BOX_W + across) * pitch);
#pragma unroll
        for (int f = 0; f < vector; ++f)
          best.at[f] = j == 0 ? next.at[f] : larger_or_nan(best.at[f], next.at[f]);
      }
      to.store_if(true, image, row, column, best);
    }
  }

  int batch_;
  Finish finish_;
  OUT_DTYPE* y_;
  int barrier_;
  OUT_DTYPE* buffer_;
};
