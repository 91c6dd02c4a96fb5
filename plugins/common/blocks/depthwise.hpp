#pragma once

// The keys and constants of a fused block that is built around a depthwise filter.

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin {

/// How a square filter slides over images.
struct Window {
  std::int64_t height, width, size, stride, pad_top, pad_left, out_height, out_width;

  std::int64_t taps() const { return size * size; }
  std::int64_t in_pixels() const { return height * width; }
  std::int64_t out_pixels() const { return out_height * out_width; }

  Table constants() const {
    return {{"height", height},   {"width", width},       {"filter_size", size}, {"stride", stride},
            {"pad_top", pad_top}, {"pad_left", pad_left}, {"out_h", out_height}, {"out_w", out_width}};
  }
};

inline std::vector<Key> image_keys() {
  return {half_dtype_key(),
          {.name = "batch", .type = "integer", .help = "Images", .dynamic = true},
          {.name = "channels", .type = "integer", .help = "Channels of the input"},
          {.name = "height", .type = "integer", .help = "Rows of the input"},
          {.name = "width", .type = "integer", .help = "Columns of the input"}};
}

inline std::vector<Key> depthwise_keys() {
  std::vector<Key> keys = image_keys();
  append(
      keys,
      {{.name = "filter_size", .type = "integer", .help = "Rows and columns of the depthwise filter"},
       {.name = "padding",
        .type = "any",
        .help = "Zeros around the filter's input: a number, [height, width] or [top, bottom, left, right]. "
                "By default, half of filter_size",
        .optional = true},
       block_overlap_key()});
  return keys;
}

/// From the keys with these names, for images of this `height` and `width`.
inline Window read_window(const KeyReader& keys, const char* size_key, const char* padding_key,
                          std::int64_t stride, std::int64_t height, std::int64_t width) {
  constexpr std::int64_t most_size = 1 << 10;
  const std::int64_t size = keys.integer(size_key, 1, most_size);
  auto sides = keys.has(padding_key) ? keys.integers(padding_key, 0) : std::vector{size / 2};
  if (sides.size() == 1 || sides.size() == 2)
    sides = {sides.front(), sides.front(), sides.back(), sides.back()};
  if (sides.size() != 4)
    keys.reject(padding_key, "must be one number, [height, width] or [top, bottom, left, right]");
  if (std::ranges::max(sides) >= size)
    keys.reject(padding_key, fmt::format("must be less than {}; use at most {}", size_key, size - 1));
  const std::int64_t rows = height + sides[0] + sides[1], columns = width + sides[2] + sides[3];
  if (size > std::min(rows, columns))
    keys.reject(size_key,
                fmt::format("is larger than the padded input of {} x {}; reduce it", rows, columns));
  return {height,
          width,
          size,
          stride,
          sides[0],
          sides[2],
          (rows - size) / stride + 1,
          (columns - size) / stride + 1};
}

/// For images that have the key `width_key` as their channels.
inline void check_depthwise_sizes(const Window& f, std::int64_t batch, const char* width_key,
                                  std::int64_t channels) {
  check_buffer_size("an activation", {{"batch", batch},
                                      {"height", std::max(f.height, f.out_height)},
                                      {"width", std::max(f.width, f.out_width)},
                                      {width_key, channels}});
  check_buffer_size("the depthwise filter", {{"filter_size", f.taps()}, {width_key, channels}});
}

/// The limits of the fused kernels, for a block with no layer wider than `widest`.
inline bool fits_tiles(const Window& filter, std::int64_t widest) {
  return filter.size <= 7 && filter.stride <= 2 && widest <= 1 << 13 &&
         real(std::max(filter.in_pixels(), filter.out_pixels())) * real(round_up(widest, 16)) < 0x1p30;
}

/// A dense nhwc buffer of `batch` images.
inline Argument images_argument(std::string name, DType type, std::int64_t rows, std::int64_t columns,
                                std::int64_t channels, std::string role) {
  return {.name = std::move(name),
          .type = storage_of(type),
          .shape = {"batch", rows, columns, channels},
          .role = std::move(role),
          .view = {0, 3, 1, 2}};
}

}  // namespace tilesmith::plugin
