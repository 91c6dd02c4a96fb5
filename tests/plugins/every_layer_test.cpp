// Plants a fault in each layer of deep networks in turn. The candidate is the plugin's reference, with one
// layer's arguments changed.
#include <fmt/format.h>

#include "search/gpu/build.hpp"
#include "search/gpu/further_checks.hpp"
#include "search/gpu/rig.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class EveryLayer : public OnGpuOrHost {
 protected:
  static constexpr std::size_t kLayers = 12;

  void SetUp() override {
    OnGpuOrHost::SetUp();
    if (IsSkipped()) return;
    rig_.emplace(rig_environment(), 60);
  }

  /// tests/host_gpu/kernels.cpp has these widths.
  void load(const std::string& dtype, const std::string& activation, bool bias) {
    std::string widths = "40";
    for (std::size_t i = 1; i < kLayers; ++i) widths += ", 16";
    const Description family =
        problems(fmt::format(
                     "[[layer]]\nname = 'm'\nplugin = 'mlp'\ndtype = '{}'\nout_dtype = 'f32'\nbatch = 200\n"
                     "widths = [{}, 3]\nactivation = '{}'\nbias = {}\n",
                     dtype, widths, activation, bias))
            .front()
            .families.front();
    const Assignment values = family.first_values();
    const Workload workload = family.workload(values, family.size, CacheMode::warm);
    Program program = family.reference.program(family.variables(values), rig_->info().target);
    Sources sources = *program.sources;
    sources.files.at(sources.main) += *read_file(source_path("tests/data/drop_columns.cu"));
    sources.digest += "with drop_columns";
    program.sources = std::make_shared<const Sources>(sources);
    program.entries.emplace_back(dtype == "f16" ? "drop_columns<__half>" : "drop_columns<__nv_bfloat16>");
    planter_ = program.entries.back();
    binary_ = rig_->compile(program);
    right_ = workload.reference;
    rig_->device().load(workload, binary_);
    checks_.emplace(family).prepare(rig_->device());
  }

  /// The layer leaves out this many terms of each sum.
  Plan with_lost_terms(std::size_t layer, std::int64_t terms) const {
    Plan plan = right_;
    LaunchArgument& weights = plan.launches[layer].args[2];
    Buffer copy = *plan.find_buffer(weights.name);
    const auto integer = [](std::int64_t value) {
      return LaunchArgument{.type = DataType::i32, .bits = value};
    };
    const Launch planting{
        .entry = planter_,
        .grid = {copy.shape[0], 1, 1},
        .block = {copy.shape[1], 1, 1},
        .args = {integer(copy.shape[1]), integer(copy.shape[1] - terms), weights, {"copy"}}};
    weights.name = copy.name = "copy";
    copy.role = Role::workspace;
    plan.buffers.push_back(copy);
    plan.launches.insert(plan.launches.begin(), planting);
    return plan;
  }

  bool passes(const Plan& plan) {
    try {
      checks_->run(rig_->device(), plan, binary_);
      return true;
    } catch (const CandidateFault& fault) {
      EXPECT_EQ(name_of(fault.status()), "wrong") << fault.what();
      return false;
    }
  }

  std::optional<Rig> rig_;
  std::optional<FurtherChecks> checks_;
  std::string planter_;
  Binary binary_;
  Plan right_;
};

INSTANTIATE_TEST_SUITE_P(Gpu, EveryLayer, ::testing::Values(true));
INSTANTIATE_TEST_SUITE_P(Host, EveryLayer, ::testing::Values(false));

TEST_P(EveryLayer, OneLostTermShowsInAnyLayer) {
  for (const std::string activation :
       {"sigmoid", "tanh", "silu", "gelu", "gelu_tanh", "relu", "none", "relu6", "hardswish", "hardsigmoid",
        "leaky_relu", "mish", "quick_gelu"}) {
    for (const auto& [dtype, bias] : {std::pair("bf16", true), {"f16", false}}) {
      SCOPED_TRACE(fmt::format("{} in {}", activation, dtype));
      load(dtype, activation, bias);
      EXPECT_THAT(checks_->notes(), ::testing::IsEmpty());
      EXPECT_TRUE(passes(with_lost_terms(0, 0)));
      for (std::size_t layer = 0; layer < kLayers; ++layer)
        EXPECT_FALSE(passes(with_lost_terms(layer, 1))) << "layer " << layer;
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
