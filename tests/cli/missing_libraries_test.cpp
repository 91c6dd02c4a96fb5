// NVIDIA's libraries are all optional but NVRTC. What needs none of the missing ones must work.
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

template <class Base>
class Hiding : public Base {
 protected:
  void hide(const std::string& libraries) {
    this->variables["LD_AUDIT"] = build_dir() / "tests/libhide_libraries.so";
    this->variables["TILESMITH_TEST_HIDDEN"] = libraries;
  }
};
using MissingLibraries = Hiding<Sandbox>;
using GpuMissingLibraries = Hiding<OnGpu>;

TEST_F(MissingLibraries, AreNamedWithTheirRemedyAndStopNoCheckOrReplay) {
  hide("libcuda.so libnvidia-ml libcudnn libcublas libcupti");
  const Json machine = tilesmith({"devices", "--json"}).json();
  EXPECT_THAT(machine["gpu"]["reason"].get<std::string>(), HasSubstr("install the NVIDIA driver"));
  ASSERT_EQ(machine["baselines"].size(), 2);
  for (const Json& baseline : machine["baselines"]) {
    EXPECT_EQ(baseline["available"], false);
    EXPECT_THAT(baseline["reason"].get<std::string>(), HasSubstr("LD_LIBRARY_PATH"));
  }
  const std::string config = source_path("examples/forward-layers.toml");
  EXPECT_EQ(tilesmith({"check", source_path("examples/saxpy/saxpy.toml"), "--compile", "1"}).code, 0);
  const Outcome replayed = tilesmith({"tune", config, "--only", "gemm", "--out", path("run"), "--replay",
                                      source_path("examples/forward-layers.t4.json.gz")});
  EXPECT_EQ(replayed.code, 0) << replayed.err;
}

TEST_F(GpuMissingLibraries, CostOnlyTheirOwnFigures) {
  hide("libnvidia-ml libcublas libcupti");
  const std::string layer = "[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 64\nn = 64\nk = 64\n";
  const Outcome outcome = tune(layer, {"--max-trials", "2"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_TRUE(outcome.problem()["best"]["metrics"]["occupancy"].is_null());
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("no cuBLASLt baseline"));
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("libcupti"));
  const Outcome energy = tune("[search]\nminimize = 'energy_j'\n" + layer);
  EXPECT_NE(energy.code, 0);
  EXPECT_THAT(energy.err, HasSubstr("libnvidia-ml"));
}

}  // namespace
}  // namespace tilesmith::test
