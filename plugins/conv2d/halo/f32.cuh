// What the family adds for f32: the warps that fill the planes with tf32 pairs, and the plain form of a sum.
#pragma once

#include "common/device/hopper/pair_step.cuh"
#include "common/device/ring.cuh"
#include "conv2d/halo/layout.cuh"

/// Takes the place of TMA, and so reads x in any layout. A warp copies groups of 8 pixels to a stage's first
/// plane. Once they have arrived, it leaves their high values there, and writes the low ones to the second.
template <class Planes>
class Splitter {
  static constexpr int groups = ceil_div(box_pixels, 8), group_bytes = 8 * line;
  /// The copies that are on their way while a stage is split. A further one would wait for the consumers.
  static constexpr int ahead = smaller(PLANE_STAGES - 2, 2);

 public:
  __device__ Splitter(int batch, const float* x, Planes planes, int warp)
      : batch_(batch), x_(x), planes_(planes), warp_(warp) {}

  __device__ __forceinline__ void run(Schedule schedule) {
    for (unsigned turn = 0; schedule.has(turn); ++turn) {
      const Tile tile = schedule.tile(turn);
#pragma unroll 1
      for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        for_each_tap([&](Tap tap) {
          if (!tap.opens_plane()) return;
          planes_.wait_until_empty(copying_);
          copy(schedule.corner_of_plane(tile, chunk, tap));
          copying_.advance();
          split_oldest();
        });
      }
    }
#pragma unroll 1
    for (int i = 0; i < ahead; ++i) split_oldest();
  }

 private:
  __device__ static char* stage(typename Planes::Position position) {
    return shared_memory() + position.stage * Planes::stage_bytes;
  }

  /// Four lanes share a pixel. Neighbouring lanes follow the innermost axis of x.
  __device__ __forceinline__ void copy(TensorMap::Corner corner) const {
    constexpr int vector = X_NHWC ? widest_packet<float>(CHANNELS, TILE_C / 4) : 1;
    const unsigned lane = threadIdx.x % 32, own_pixel = X_NHWC ? lane / 4 : lane % 8;
    const int own_channel = (X_NHWC ? lane % 4 : lane / 8) * vector, channel = corner.x + own_channel;
    const unsigned place = swizzled<line>(own_pixel * line + own_channel * sizeof(float));
    const float* const first = x_ + corner.w * image_size + input_offset(channel, 0, 0);
#pragma unroll 1
    for (int group = warp_; group < groups; group += splitting_warps) {
      const unsigned pixel = 8 * group + own_pixel;
      const int image = TILE_N > 1 ? pixel / (BOX_H * BOX_W) : 0;
      const int row = corner.z + (pixel / BOX_W - image * BOX_H) * STRIDE_H;
      const int column = corner.y + pixel % BOX_W * STRIDE_W;
      const bool exists = pixel < box_pixels && corner.w + image < batch_ && in_image(row, column);
      const float* const from = first + image * image_size + input_offset(0, row, column);
#pragma unroll
      for (int i = 0; i < TILE_C; i += 4 * vector) {
        copy_async<4 * vector>(stage(copying_) + group * group_bytes + (place ^ 4 * i),
                               from + input_offset(i, 0, 0),
                               exists && (reads_whole_lines || channel + i < CHANNELS));
      }
    }
  }

  __device__ __forceinline__ void split_oldest() {
    commit_copies();
    if (filling_up_ > 0) return void(--filling_up_);
    wait_for_copies<ahead>();
    __syncwarp();
    const int first = threadIdx.x % 32 * 16;
#pragma unroll 1
    for (int group = warp_; group < groups && first < group_bytes; group += splitting_warps) {
      float* const high = reinterpret_cast<float*>(stage(splitting_) + group * group_bytes + first);
      Packet<float, 4> packets[ceil_div(group_bytes, 512)];
#pragma unroll
      for (int i = 0; 512 * i < group_bytes; ++i) packets[i] = load_packet<4>(high + 128 * i);
#pragma unroll
      for (int i = 0; 512 * i < group_bytes; ++i) {
        const auto pairs = tf32_pair::split(packets[i]);
        store_packet(high + 128 * i, pairs.high);
        store_packet(high + 128 * i + PLANE_BYTES / 4, pairs.low);
      }
    }
    publish_shared_writes();
    planes_.full(splitting_).arrive();
    splitting_.advance();
  }

  static constexpr bool reads_whole_lines = GROUPS == 1 && SPLITS * CHUNKS * TILE_C == CHANNELS;

  int batch_;
  const float* x_;
  Planes planes_;
  int warp_, filling_up_ = ahead;
  typename Planes::Position copying_, splitting_;
};

/// The sum of a filter at a `pixel` of a tile's box, or 0 if no output needs it.
__device__ __forceinline__ float plain_sum(int batch, const float* x, const float* w, Tile tile, int filter,
                                           int pixel) {
  const int in_tile = TILE_N > 1 ? pixel / (BOX_H * BOX_W) : 0, image = tile.image + in_tile;
  const int row = tile.sum_row() + pixel / BOX_W - in_tile * BOX_H,
            column = tile.sum_column() + pixel % BOX_W;
  if (filter >= FILTERS || image >= batch || row < 0 || row >= CONV_H || column < 0 || column >= CONV_W)
    return 0;
  x += image * image_size + input_offset(filter / group_filters * group_channels, 0, 0);
  w += filter * filter_size;
  return tf32_pair::plain_sum(0, filter_size, [&](unsigned k) {
    const int channel = k % group_channels, down = k / group_channels / FILTER_W,
              across = k / group_channels % FILTER_W;
    const int in_row = row * STRIDE_H + down * DILATION_H - PAD_TOP,
              in_column = column * STRIDE_W + across * DILATION_W - PAD_LEFT;
    if (!in_image(in_row, in_column)) return float2{};
    return float2{x[input_offset(channel, in_row, in_column)], w[weight_offset(channel, down, across)]};
  });
}
