// Each reference must find every kind of operand. The weights pass the input through, so only that is tested.
#define OPERANDS           \
  OPERAND(0, scalar, f32)  \
  OPERAND(1, channel, f32) \
  OPERAND(2, row, f32)     \
  OPERAND(3, image_channel, f32) OPERAND(4, output, f16)
#define WIDE_EPILOGUE (acc * operand[0] + operand[1] * operand[2] - operand[3] * operand[4])

#include <cuda_fp8.h>

#include "tests/plugins/reference_shim.hpp"

namespace tilesmith::host_kernel::epilogue {

constexpr reference::Index BATCH_COUNT = 2, CHANNELS = 3, HEIGHT = 4, WIDTH = 5, PIXELS = HEIGHT * WIDTH;
constexpr reference::Index N = CHANNELS, K = CHANNELS, FILTERS = CHANNELS, GROUPS = 1;
constexpr reference::Index CONV_H = HEIGHT, CONV_W = WIDTH, OUT_H = HEIGHT, OUT_W = WIDTH;
constexpr reference::Index FILTER_H = 1, FILTER_W = 1, STRIDE_H = 1, STRIDE_W = 1, DILATION_H = 1,
                           DILATION_W = 1;
constexpr reference::Index POOL_H = 1, POOL_W = 1, POOL_STRIDE_H = 1, POOL_STRIDE_W = 1;
constexpr reference::Index PAD_TOP = 0, PAD_LEFT = 0, POOL_PAD_TOP = 0, POOL_PAD_LEFT = 0;
constexpr bool TRANSPOSE_A = false, TRANSPOSE_B = true;
bool NHWC, X_NHWC;

#include "plugins/conv2d/reference.cu"
#include "plugins/gemm/reference.cu"
#include "plugins/mlp/reference.cu"

class EpilogueReference : public ::testing::Test {
 protected:
  using Finish = reference::Epilogue<float>;
  static constexpr std::size_t kCount = BATCH_COUNT * PIXELS * CHANNELS;

  /// relu(epilogue(x + bias)), in the order of the output.
  std::vector<double> expected(bool x_is_nhwc, bool y_is_nhwc, bool has_images = true) const {
    std::vector<double> all(kCount);
    for (std::size_t i = 0; i < kCount; ++i) {
      const std::size_t image = i / (PIXELS * CHANNELS), pixel = i / CHANNELS % PIXELS, c = i % CHANNELS;
      const std::size_t planar = (image * CHANNELS + c) * PIXELS + pixel, at = y_is_nhwc ? i : planar;
      const double sum = double{x[x_is_nhwc ? i : planar]} + bias[c];
      all[at] =
          std::max(0.0, sum * scalar[0] + double{channel[c]} * row[image * PIXELS + pixel] -
                            image_channel[has_images ? image * CHANNELS + c : 0] * value_of(output[at]));
    }
    return all;
  }

  const std::vector<float> identities = {1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 1};
  const std::vector<float> x = random_values<float>(kCount, 1), bias = random_values<float>(CHANNELS, 2),
                           scalar = random_values<float>(1, 3), channel = random_values<float>(CHANNELS, 4),
                           row = random_values<float>(BATCH_COUNT * PIXELS, 5),
                           image_channel = random_values<float>(BATCH_COUNT * CHANNELS, 6);
  const std::vector<__half> output = random_values<__half>(kCount, 7);
  const Finish finish{
      0, scalar.data(), channel.data(), row.data(), image_channel.data(), output.data(), bias.data()};
  std::vector<float> y = std::vector<float>(kCount, NAN);
};

TEST_F(EpilogueReference, OfConv2dInEveryPairOfLayouts) {
  for (const int layouts : {0, 1, 2, 3}) {
    X_NHWC = layouts / 2 == 1;
    NHWC = layouts % 2 == 1;
    launch([&] {
      conv2d_reference<float, float, Activation::relu, Finish>(BATCH_COUNT, x.data(), identities.data(),
                                                               finish, y.data());
    });
    expect_rounded(y, expected(X_NHWC, NHWC));
  }
}

TEST_F(EpilogueReference, OfGemm) {
  launch([&] {
    gemm_reference<float, float, Activation::relu, Finish>(PIXELS, x.data(), identities.data(), nullptr,
                                                           nullptr, finish, y.data());
  });
  expect_rounded(y, expected(true, true));
}

TEST_F(EpilogueReference, OfMlp) {
  launch([&] {
    mlp_reference<float, float, float, K, N, Activation::relu, Rounding::f32, Finish>(
        BATCH_COUNT * PIXELS, x.data(), identities.data(), finish, y.data());
  });
  expect_rounded(y, expected(true, true, /*has_images=*/false));
}

}  // namespace tilesmith::host_kernel::epilogue
