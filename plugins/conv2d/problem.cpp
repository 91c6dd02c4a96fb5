#include "plugins/conv2d/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

using Pair = std::array<std::int64_t, 2>;

Pair read_pair(const KeyReader& keys, const std::string& name, std::int64_t min = 1) {
  const auto values = keys.integers(name, min);
  if (values.empty() || values.size() > 2) keys.reject(name, "must be one number, or two as [height, width]");
  return {values.front(), values.back()};
}

void read_padding(const KeyReader& keys, Window& y, Window& x) {
  if (keys.is_text("padding")) {
    if (keys.choice("padding", {"valid", "same"}) == 0) return;
    if (y.stride != 1 || x.stride != 1) {
      keys.reject("padding", "\"same\" needs a stride of 1; give the padding in numbers instead");
    }
    for (Window* window : {&y, &x}) {
      window->pad_before = (window->span() - 1) / 2;
      window->pad_after = window->span() - 1 - window->pad_before;
    }
    return;
  }
  auto sides = keys.integers("padding", 0);
  if (sides.size() == 1 || sides.size() == 2)
    sides = {sides.front(), sides.front(), sides.back(), sides.back()};
  if (sides.size() != 4) {
    keys.reject("padding",
                "must be one number, [height, width], [top, bottom, left, right], \"same\" or \"valid\"");
  }
  y.pad_before = sides[0];
  y.pad_after = sides[1];
  x.pad_before = sides[2];
  x.pad_after = sides[3];
}

void read_filter(const KeyReader& keys, Window& y, Window& x) {
  const Pair size = read_pair(keys, "filter_size"), stride = read_pair(keys, "stride");
  const Pair dilation = read_pair(keys, "dilation");
  y = {.size = size[0], .stride = stride[0], .dilation = dilation[0]};
  x = {.size = size[1], .stride = stride[1], .dilation = dilation[1]};
  read_padding(keys, y, x);
}

void read_pool(const KeyReader& keys, Window& y, Window& x) {
  if (!keys.has("pool")) return;
  Pair size, stride, padding = {0, 0};
  if (keys.is_table("pool")) {
    const KeyReader pool = keys.table("pool", {"size", "stride", "padding"});
    size = read_pair(pool, "size");
    stride = pool.has("stride") ? read_pair(pool, "stride") : size;
    if (pool.has("padding")) padding = read_pair(pool, "padding", 0);
    if (padding[0] > size[0] / 2 || padding[1] > size[1] / 2) {
      pool.reject("padding",
                  fmt::format("is over half of pool.size; use at most [{}, {}]", size[0] / 2, size[1] / 2));
    }
  } else {
    size = stride = read_pair(keys, "pool");
  }
  y = {.size = size[0], .stride = stride[0], .pad_before = padding[0], .pad_after = padding[0]};
  x = {.size = size[1], .stride = stride[1], .pad_before = padding[1], .pad_after = padding[1]};
}

std::int64_t padded_length(const Window& window, std::int64_t length) {
  return length + window.pad_before + window.pad_after;
}

void check_axis(const KeyReader& keys, const char* axis, std::int64_t length, const Window& filter,
                const Window& pool) {
  const std::int64_t padded = padded_length(filter, length);
  if (padded > max_size) {
    keys.reject("padding",
                fmt::format("makes the {} {}, over the limit of {}; use less", axis, padded, max_size));
  }
  if (filter.span() > padded) {
    keys.reject("filter_size", fmt::format("spans {} pixels with its dilation, but the padded {} is only {}; "
                                           "use a smaller filter or dilation, or more padding",
                                           filter.span(), axis, padded));
  }
  if (const std::int64_t sums = filter.outputs(length); pool.size > padded_length(pool, sums)) {
    keys.reject("pool", fmt::format("spans {} pixels, but the convolution's output has a {} of only {}; "
                                    "use a smaller pool",
                                    pool.size, axis, sums));
  }
}

}  // namespace

std::int64_t Problem::neighbouring_terms() const {
  if (x_nhwc != nhwc) return 1;
  const bool spans_pixels = filter_x.dilation == 1 && filter_x.pad_before == 0 &&
                            filter_x.reach(conv_width()) <= width && (!nhwc || groups == 1);
  const std::int64_t pixels = spans_pixels ? std::gcd(std::gcd(filter_x.size, filter_x.stride), width) : 1;
  return pixels * (nhwc ? group_channels() : 1);
}

bool Problem::has_small_images() const {
  const std::int64_t padded_plane = padded_length(filter_y, height) * padded_length(filter_x, width);
  return padded_plane <= max_size / channels &&
         std::max(filters * out_height() * out_width(), sum_length()) <= max_size;
}

bool Problem::has_small_windows(std::int64_t longest) const {
  const auto is_small = [&](const Window& window) {
    return std::max(window.span(), window.stride) <= longest;
  };
  return has_small_images() && std::ranges::all_of(std::array{filter_y, filter_x, pool_y, pool_x}, is_small);
}

Table pool_constants(const Problem& p) {
  return {
      {"pool_h", p.pool_y.size},
      {"pool_w", p.pool_x.size},
      {"pool_stride_h", p.pool_y.stride},
      {"pool_stride_w", p.pool_x.stride},
      {"pool_pad_top", p.pool_y.pad_before},
      {"pool_pad_left", p.pool_x.pad_before},
      {"out_h", p.out_height()},
      {"out_w", p.out_width()},
  };
}

Table late_pool_constants(const Problem& p) {
  return {{"late_pool_h", p.pool_y.size},      {"late_pool_w", p.pool_x.size},
          {"late_stride_h", p.pool_y.stride},  {"late_stride_w", p.pool_x.stride},
          {"late_pad_h", p.pool_y.pad_before}, {"late_pad_w", p.pool_x.pad_before},
          {"late_out_h", p.out_height()},      {"late_out_w", p.out_width()}};
}

Problem parse_problem(const Json& json) {
  const KeyReader keys(json);
  Problem p = {
      .dtype = read_dtype(keys),
      .out_dtype = read_out_dtype(keys),
      .nhwc = keys.choice("layout", {"nchw", "nhwc"}) == 1,
      .x_nhwc = keys.choice(keys.has("input_layout") ? "input_layout" : "layout", {"nchw", "nhwc"}) == 1,
      .batch = keys.integer("batch", 1, max_elements),
      .channels = keys.integer("channels"),
      .height = keys.integer("height"),
      .width = keys.integer("width"),
      .filters = keys.integer("filters"),
      .groups = keys.integer("groups"),
      .bias = keys.boolean("bias"),
      .activation = read_activation(keys),
      .epilogue = read_epilogue(json, read_out_dtype(keys)),
      .overlap = keys.boolean("overlap"),
  };
  read_filter(keys, p.filter_y, p.filter_x);
  read_pool(keys, p.pool_y, p.pool_x);

  if (p.pooled() && p.epilogue.exists()) {
    keys.reject("pool", fmt::format("cannot be combined with {}; make it a layer of its own",
                                    p.epilogue.is_residual ? "residual" : "epilogue"));
  }
  if (p.channels % p.groups != 0 || p.filters % p.groups != 0) {
    keys.reject("groups", fmt::format("must divide both channels ({}) and filters ({}), and {} does not",
                                      p.channels, p.filters, p.groups));
  }
  check_axis(keys, "height", p.height, p.filter_y, p.pool_y);
  check_axis(keys, "width", p.width, p.filter_x, p.pool_x);
  check_buffer_size("the input",
                    {{"batch", p.batch}, {"channels", p.channels}, {"height", p.height}, {"width", p.width}});
  check_buffer_size("the weights", {{"filters", p.filters},
                                    {"channels", p.group_channels()},
                                    {"filter_size", p.filter_y.size * p.filter_x.size}});
  check_buffer_size(
      "the output before pooling",
      {{"batch", p.batch}, {"filters", p.filters}, {"height", p.conv_height()}, {"width", p.conv_width()}});
  p.on_tensor_cores = read_on_tensor_cores(keys, p.sum_length());
  return p;
}

}  // namespace tilesmith::plugin::conv2d
