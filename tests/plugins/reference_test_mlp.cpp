#include <cmath>

#include "tests/plugins/reference_shim.hpp"

namespace tilesmith::host_kernel::mlp {

#include "plugins/mlp/reference.cu"

/// Keeps `bits` significant bits of a normal number.
double keep_bits(double x, int bits) {
  if (x == 0) return x;
  const double step = std::exp2(std::ilogb(x) + 1 - bits);
  return std::nearbyint(x / step) * step;
}

template <class Input, class Weight>
std::vector<double> linear(const std::vector<Input>& x, const std::vector<Weight>& w,
                           const std::vector<Weight>& bias) {
  const std::size_t inputs = w.size() / bias.size();
  std::vector<double> y;
  for (std::size_t row = 0; row < x.size(); row += inputs) {
    const std::size_t first = y.size();
    for (const Weight offset : bias) y.push_back(value_of(offset));
    for (std::size_t i = 0; i < w.size(); ++i)
      y[first + i / inputs] += value_of(w[i]) * value_of(x[row + i % inputs]);
  }
  return y;
}

/// A 13-7-3 network whose last layer has no bias.
template <class Element, Activation Kind, Rounding Type>
void check_network(int hidden_bits) {
  constexpr int batch = 11;
  const auto x = random_values<Element>(batch * 13, 1), w0 = random_values<Element>(7 * 13, 2);
  const auto b0 = random_values<Element>(7, 3), w1 = random_values<Element>(3 * 7, 4);

  std::vector<double> expected_hidden = linear(x, w0, b0);
  for (double& value : expected_hidden) value = keep_bits(expected_activation(Kind, value), hidden_bits);

  std::vector<float> hidden(batch * 7L, NAN), y(batch * 3L, NAN);
  launch([&] {
    mlp_reference<Element, Element, Element, 13, 7, Kind, Type>(batch, x.data(), w0.data(), b0.data(),
                                                                hidden.data());
  });
  launch([&] {
    mlp_reference<float, Element, float, 7, 3, Activation::none, Rounding::f32>(batch, hidden.data(),
                                                                                w1.data(), nullptr, y.data());
  });
  expect_rounded(y, linear(expected_hidden, w1, std::vector<Element>(3, Element(0.0f))));
}

TEST(MlpReference, RoundsHiddenValuesToEachType) {
  check_network<float, Activation::silu, Rounding::f32>(24);
  check_network<float, Activation::relu, Rounding::tf32>(11);
  check_network<__half, Activation::sigmoid, Rounding::f16>(11);
  check_network<__nv_bfloat16, Activation::tanh, Rounding::bf16>(8);
}

TEST(MlpReference, BreaksTiesAsTheHardwareDoes) {
  EXPECT_EQ(round_as(Rounding::f16, 2049), 2048);
  EXPECT_EQ(round_as(Rounding::bf16, 257), 256);
  EXPECT_EQ(round_as(Rounding::tf32, 2049), 2050);
  EXPECT_EQ(round_as(Rounding::tf32, -2049), -2050);
}

}  // namespace tilesmith::host_kernel::mlp
