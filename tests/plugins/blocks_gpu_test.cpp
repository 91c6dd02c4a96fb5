#include "tests/plugins/gpu_sweep.hpp"
#include "tests/plugins/random_blocks.hpp"

namespace tilesmith::test {
namespace {

TEST_F(GpuSweep, InvertedResidualIsRightOnRandomProblems) {
  sweep("inverted_residual", false, random_block);
}

TEST_F(GpuSweep, DepthwiseNormIsRightOnRandomProblems) {
  sweep("depthwise_norm", false, random_block);
}

TEST_F(GpuSweep, PatchNormIsRightOnRandomProblems) {
  sweep("patch_norm", false, random_block);
}

TEST_F(GpuSweep, SqueezeExciteIsRightOnRandomProblems) {
  sweep("squeeze_excite", false, random_block);
}

TEST_F(GpuSweep, NormLinearIsRightOnRandomProblems) {
  sweep("norm_linear", false, random_block);
}

TEST_F(GpuSweep, HopperNormLinearIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("norm_linear", true, random_block);
}

TEST_F(GpuSweep, LinearPairIsRightOnRandomProblems) {
  sweep("linear_pair", false, random_block);
}

TEST_F(GpuSweep, HopperLinearPairIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("linear_pair", true, random_block);
}

}  // namespace
}  // namespace tilesmith::test
