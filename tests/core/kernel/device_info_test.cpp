#include "core/kernel/device_info.hpp"

#include <gtest/gtest.h>

namespace tilesmith::test {
namespace {

double peak_teraflops(const std::string& name, int arch, int sms, double gigahertz,
                      const std::string& precision) {
  const DeviceInfo device{
      .name = name, .arch = arch, .sms = sms, .clock_hz = gigahertz * 1e9, .bytes_per_second = 1e12};
  return 1e6 / roofline_us(device, 1e12, 0, precision).value();
}

// The figures are NVIDIA's, for dense products with sums in f32.
TEST(Roofline, AGeForceCardSumsAtHalfTheTensorRate) {
  const std::string geforce = "NVIDIA GeForce RTX 4090";
  EXPECT_NEAR(peak_teraflops(geforce, 89, 128, 2.52, "f16"), 165.2, 0.1);
  EXPECT_NEAR(peak_teraflops(geforce, 89, 128, 2.52, "bf16"), 165.2, 0.1);
  EXPECT_NEAR(peak_teraflops(geforce, 89, 128, 2.52, "tf32"), 82.6, 0.1);
  EXPECT_NEAR(peak_teraflops(geforce, 89, 128, 2.52, "e4m3"), 330.3, 0.1);
  EXPECT_NEAR(peak_teraflops(geforce, 89, 128, 2.52, "f32"), 82.6, 0.1);
  EXPECT_NEAR(peak_teraflops("NVIDIA RTX 6000 Ada Generation", 89, 142, 2.505, "f16"), 364.2, 0.1);
}

TEST(Roofline, F32OnTensorCoresHasAThirdOfTheTf32RateUnlessPlainF32IsFaster) {
  EXPECT_NEAR(peak_teraflops("NVIDIA A100", 80, 108, 1.41, "tf32x3"), 155.9 / 3, 0.1);
  EXPECT_NEAR(peak_teraflops("NVIDIA GeForce RTX 4090", 89, 128, 2.52, "tf32x3"), 82.6, 0.1);
}

}  // namespace
}  // namespace tilesmith::test
