#include <algorithm>
#include <tuple>

#include "tests/plugins/reference_shim.hpp"

namespace tilesmith::host_kernel::conv2d {

bool NHWC, X_NHWC;
reference::Index CHANNELS, HEIGHT, WIDTH, FILTERS, GROUPS, CONV_H, CONV_W, OUT_H, OUT_W;
reference::Index FILTER_H, FILTER_W, STRIDE_H, STRIDE_W, DILATION_H, DILATION_W, PAD_TOP, PAD_LEFT;
reference::Index POOL_H, POOL_W, POOL_STRIDE_H, POOL_STRIDE_W, POOL_PAD_TOP, POOL_PAD_LEFT;

#include "plugins/conv2d/reference.cu"

struct Slide {
  int size = 1, stride = 1, before = 0, after = 0, dilation = 1;

  int positions(int length) const {
    int count = 0;
    while (count * stride + (size - 1) * dilation < length) ++count;
    return count;
  }
};

struct Case {
  int batch, channels, height, width, filters, groups = 1;
  Slide filter_y, filter_x, pool_y, pool_x;
  bool bias = false;
};

/// Values in the order [n][c][y][x].
struct Tensor {
  int n, c, h, w;
  std::vector<double> values = std::vector<double>(1L * n * c * h * w);

  double& at(int in, int ic, int y, int x) { return values.at(((in * c + ic) * h + y) * w + x); }

  template <class Visit>
  void for_each(Visit visit) {
    for (int i = 0; i < n * c * h * w; ++i)
      visit(values[i], i / (c * h * w), i / (h * w) % c, i / w % h, i % w);
  }

  Tensor padded(Slide y, Slide x, double filler) {
    Tensor result{n, c, y.before + h + y.after, x.before + w + x.after};
    std::ranges::fill(result.values, filler);
    for_each([&](double value, int in, int ic, int iy, int ix) {
      result.at(in, ic, iy + y.before, ix + x.before) = value;
    });
    return result;
  }

  template <class Element>
  std::vector<Element> stored(bool channels_last) {
    Tensor last{n, h, w, c};
    for_each([&](double value, int in, int ic, int y, int x) { last.at(in, y, x, ic) = value; });
    const auto& order = channels_last ? last.values : values;
    return {order.begin(), order.end()};
  }
};

template <class Element>
Tensor random_tensor(int n, int c, int h, int w, unsigned seed) {
  Tensor tensor{n, c, h, w};
  std::ranges::transform(random_values<Element>(tensor.values.size(), seed), tensor.values.begin(),
                         value_of<Element>);
  return tensor;
}

/// Pads the input outright, and scatters each weight over the sums that it is in.
Tensor convolved(const Case& p, Tensor x, Tensor w) {
  x = x.padded(p.filter_y, p.filter_x, 0);
  Tensor sums{p.batch, p.filters, p.filter_y.positions(x.h), p.filter_x.positions(x.w)};
  w.for_each([&](double weight, int filter, int c, int r, int s) {
    const int channel = filter * p.groups / p.filters * w.c + c;
    sums.for_each([&](double& sum, int n, int f, int row, int column) {
      if (f != filter) return;
      sum += weight * x.at(n, channel, row * p.filter_y.stride + r * p.filter_y.dilation,
                           column * p.filter_x.stride + s * p.filter_x.dilation);
    });
  });
  return sums;
}

Tensor max_pooled(const Case& p, Tensor x) {
  x = x.padded(p.pool_y, p.pool_x, -HUGE_VAL);
  Tensor y{x.n, x.c, p.pool_y.positions(x.h), p.pool_x.positions(x.w)};
  y.for_each([&](double& best, int n, int c, int row, int column) {
    best = -HUGE_VAL;
    for (int i = 0; i < p.pool_y.size; ++i) {
      const double* line = &x.at(n, c, row * p.pool_y.stride + i, column * p.pool_x.stride);
      best = std::max(best, *std::max_element(line, line + p.pool_x.size));
    }
  });
  return y;
}

void define_macros(const Case& p, const Tensor& sums, const Tensor& y) {
  std::tie(CHANNELS, HEIGHT, WIDTH, FILTERS, GROUPS) =
      std::tie(p.channels, p.height, p.width, p.filters, p.groups);
  std::tie(CONV_H, CONV_W, OUT_H, OUT_W) = std::tie(sums.h, sums.w, y.h, y.w);
  const auto fields = [](const Slide& slide) {
    return std::tie(slide.size, slide.stride, slide.before, slide.dilation);
  };
  std::tie(FILTER_H, STRIDE_H, PAD_TOP, DILATION_H) = fields(p.filter_y);
  std::tie(FILTER_W, STRIDE_W, PAD_LEFT, DILATION_W) = fields(p.filter_x);
  std::tie(POOL_H, POOL_STRIDE_H, POOL_PAD_TOP, std::ignore) = fields(p.pool_y);
  std::tie(POOL_W, POOL_STRIDE_W, POOL_PAD_LEFT, std::ignore) = fields(p.pool_x);
}

template <class Element, Activation Kind>
void check_both_layouts(const Case& p) {
  Tensor x = random_tensor<Element>(p.batch, p.channels, p.height, p.width, 1);
  Tensor w = random_tensor<Element>(p.filters, p.channels / p.groups, p.filter_y.size, p.filter_x.size, 2);
  const auto bias = random_values<Element>(p.filters, 3);

  Tensor sums = convolved(p, x, w);
  sums.for_each([&](double& sum, int, int filter, int, int) {
    sum = expected_activation(Kind, sum + (p.bias ? value_of(bias[filter]) : 0));
  });
  Tensor expected = max_pooled(p, sums);

  define_macros(p, sums, expected);
  for (const bool channels_last : {false, true}) {
    SCOPED_TRACE(channels_last ? "nhwc" : "nchw");
    NHWC = X_NHWC = channels_last;
    const auto stored_x = x.stored<Element>(NHWC), stored_w = w.stored<Element>(NHWC);
    std::vector<float> y(expected.values.size(), NAN);
    launch([&] {
      conv2d_reference<Element, Element, Kind>(p.batch, stored_x.data(), stored_w.data(),
                                               p.bias ? bias.data() : nullptr, y.data());
    });
    expect_rounded(y, expected.stored<double>(NHWC));
  }
}

TEST(Conv2dReference, SingleElement) {
  check_both_layouts<float, Activation::none>(
      {.batch = 1, .channels = 1, .height = 1, .width = 1, .filters = 1});
}

TEST(Conv2dReference, GroupsStridesDilationAndUnevenPadding) {
  check_both_layouts<__half, Activation::relu>(
      {.batch = 2,
       .channels = 6,
       .height = 9,
       .width = 11,
       .filters = 9,
       .groups = 3,
       .filter_y = {.size = 3, .stride = 2, .before = 2, .after = 0},
       .filter_x = {.size = 2, .stride = 3, .before = 1, .after = 4, .dilation = 3},
       .bias = true});
}

TEST(Conv2dReference, PoolsAfterAnActivationThatIsNotMonotonic) {
  check_both_layouts<float, Activation::gelu>({.batch = 3,
                                               .channels = 5,
                                               .height = 8,
                                               .width = 10,
                                               .filters = 4,
                                               .filter_y = {.size = 3},
                                               .filter_x = {.size = 2},
                                               .pool_y = {.size = 2, .stride = 2},
                                               .pool_x = {.size = 1, .stride = 2},
                                               .bias = true});
}

TEST(Conv2dReference, APoolPassesANaNOnFromAnyPlaceInItsWindow) {
  const Case p{.batch = 1, .channels = 1, .height = 1, .width = 3, .filters = 1, .pool_x = {.size = 3}};
  define_macros(p, {1, 1, 1, 3}, {1, 1, 1, 1});
  for (int place = 0; place < 3; ++place) {
    float x[] = {1, 2, 3}, w = 1, y = 0;
    x[place] = NAN;
    launch([&] { conv2d_reference<float, float, Activation::relu>(1, x, &w, nullptr, &y); });
    EXPECT_TRUE(std::isnan(y)) << place;
  }
}

TEST(Conv2dReference, PaddingOfAnOverlappingPoolNeverWins) {
  check_both_layouts<__nv_bfloat16, Activation::none>(
      {.batch = 2,
       .channels = 4,
       .height = 7,
       .width = 6,
       .filters = 4,
       .groups = 4,
       .filter_y = {.size = 1},
       .filter_x = {.size = 3},
       .pool_y = {.size = 3, .stride = 2, .before = 1, .after = 1},
       .pool_x = {.size = 2, .stride = 1, .before = 1, .after = 1}});
}

}  // namespace tilesmith::host_kernel::conv2d
