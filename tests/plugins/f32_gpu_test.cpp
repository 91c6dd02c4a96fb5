// The families that run f32 on tensor cores, on inputs far from those of tuning.
#include <bit>
#include <cfloat>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/gpu/context.hpp"
#include "core/measure/verify/loaded_plan.hpp"
#include "tests/plugins/gpu_sweep.hpp"

namespace tilesmith::test {
namespace {

using Floats = std::vector<float>;
using NamedFloats = std::map<std::string, Floats>;

/// Values of up to 2^e, for an e that each draws from `least` to `most`. A few of them are `planted` instead.
struct Magnitudes {
  int least = 0, most = least;
  bool has_signs = true;
  Floats planted;
};

/// The first two inputs of a layer, which are multiplied.
struct FactorMagnitudes {
  std::string name;
  Magnitudes left, right;
};

class GpuF32 : public OnGpu {
 protected:
  struct Kernel {
    std::string name;
    Plan plan;
    std::shared_future<Compiled> compiled;
  };
  struct Layer {
    Workload workload;
    double terms;
    Kernel reference, plain;
    std::vector<Kernel> on_tensor_cores;
  };

  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped()) return;
    if (context_.emplace(0).info().arch < 80) GTEST_SKIP() << "needs tensor cores for tf32";
  }

  /// Starts compiling two candidates of each family that the key `f32_on_tensor_cores` would leave out.
  Layer prepare(const std::string& keys, double terms) {
    const DeviceInfo& gpu = context_->info();
    const std::string config = "[[layer]]\nname = 'f32'\n" + keys + "\n";
    const Problem problem = problems(config, gpu.target).front();
    const Problem without = problems(config + "f32_on_tensor_cores = false", gpu.target).front();
    const auto kernel_of = [&](const Description& family, const Assignment& values) {
      const Build build = make_build(family, values, family.size, gpu);
      return Kernel{make_candidate(family, values).text() + " of " + keys, build.plan,
                    pool_.submit(build.program)};
    };
    const Description& naive = *problem.find_family("naive");
    const Assignment values = naive.reference_values(naive.first_values());
    Layer layer{naive.workload(values, naive.size, CacheMode::warm), terms};
    layer.reference = {"reference", layer.workload.reference,
                       pool_.submit(naive.reference.program(naive.variables(values), gpu.target))};
    layer.plain = kernel_of(naive, naive.portable.value());
    for (const Description& family : problem.families) {
      if (without.find_family(family.name) != nullptr || FamilySpace(family).size() == 0) continue;
      layer.on_tensor_cores.push_back(kernel_of(family, family.start.front()));
      layer.on_tensor_cores.push_back(kernel_of(family, family.start.back()));
    }
    EXPECT_FALSE(layer.on_tensor_cores.empty()) << keys;
    return layer;
  }

  std::vector<Layer> layers() {
    const std::string conv = "plugin = 'conv2d'\nbatch = 3\nheight = 13\nwidth = 11\nfilter_size = 3\n";
    const std::string last =
        "plugin = 'conv2d'\nlayout = 'nhwc'\nbatch = 3\nheight = 16\nwidth = 12\nfilters = 50\n";
    return {prepare("plugin = 'gemm'\nm = 200\nn = 150\nk = 300\nbatch_count = 2", 300),
            // The shortest sums that get these families.
            prepare("plugin = 'gemm'\nm = 50\nn = 150\nk = 64", 64),
            prepare("plugin = 'gemm'\nm = 20\nn = 37\nk = 1501\nlayout = 'tn'\nweights = true", 1501),
            prepare(conv + "channels = 37\nfilters = 70\npadding = 1", 333),
            prepare(conv + "channels = 96\nfilters = 48\ngroups = 3\nstride = 2\nlayout = 'nhwc'", 288),
            prepare(last + "channels = 300\nfilter_size = 1", 300),
            prepare(last + "channels = 19\nfilter_size = 4\nstride = 4", 304),
            prepare("plugin = 'mlp'\nbatch = 90\nwidths = [401, 50]\nbias = false", 401),
            prepare("plugin = 'mlp'\nbatch = 90\nwidths = [400, 200, 10]\nbias = false\nactivation = 'none'",
                    400)};
  }

  /// Any further input is small, so that it makes nothing overflow.
  NamedFloats draw(const Layer& layer, const FactorMagnitudes& factors) {
    NamedFloats inputs;
    for (const Buffer& buffer : layer.workload.buffers) {
      if (!is_input(buffer.role)) continue;
      const Magnitudes range = inputs.empty()       ? factors.left
                               : inputs.size() == 1 ? factors.right
                                                    : Magnitudes{-8};
      Floats& values = inputs[buffer.name] = Floats(buffer.count());
      for (float& value : values) {
        const int exponent = range.least + static_cast<int>(random_.below(range.most - range.least + 1));
        const double sign = range.has_signs && random_.below(2) == 0 ? -1 : 1;
        value =
            static_cast<float>(sign * std::ldexp(static_cast<double>(random_.below(1 << 30)), exponent - 30));
      }
      for (const float value : range.planted) values[random_.below(values.size())] = value;
    }
    return inputs;
  }

  Floats run(const Kernel& kernel, const NamedFloats& inputs) {
    std::vector<DeviceMemory> memory;
    BufferSet buffers;
    for (const Buffer& buffer : kernel.plan.buffers) {
      const CUdeviceptr address = memory.emplace_back(allocate(buffer.bytes())).get();
      buffers.emplace_back(buffer.name, address);
      if (is_input(buffer.role)) {
        const Floats& values = inputs.at(buffer.name);
        context_->upload(address,
                         {reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size()});
      } else {
        context_->set_bytes(address, 0x7E, buffer.bytes());  // Finite, so it passes for no expected NaN.
      }
    }
    LoadedPlan loaded(kernel.plan, binary_of(kernel.compiled.get()));
    loaded.prepare(buffers, context_->stream());
    context_->synchronize();
    loaded.enqueue(buffers, context_->stream());
    context_->synchronize();
    const Buffer* output = find_in(kernel.plan.buffers, Role::out, &Buffer::role);
    Floats values(output->count());
    context_->download(values.data(), buffers[output - kernel.plan.buffers.data()].second, output->bytes());
    return values;
  }

  /// The layer's `atol` is for the terms of tuning, whose magnitudes add up to 0.75 sqrt(terms). So it is
  /// scaled to the terms of each sum. Below the least normal f32, each term may also lose a last bit.
  void expect_right(const std::vector<FactorMagnitudes>& cases) {
    for (const Layer& layer : layers()) {
      const Tolerance tolerance = layer.workload.tolerances.begin()->second;
      for (const FactorMagnitudes& factors : cases) {
        const NamedFloats inputs = draw(layer, factors);
        NamedFloats absolute = inputs;
        for (auto& [name, values] : absolute)
          values = transformed(values, [](float x) { return std::abs(x); });
        const Floats expected = run(layer.reference, inputs), magnitudes = run(layer.reference, absolute);
        const auto is_right = [&](double got, std::size_t i) {
          const double wanted = expected[i];
          if (!std::isfinite(wanted)) return std::isnan(wanted) ? std::isnan(got) : got == wanted;
          const double allowed = tolerance.rtol * std::abs(wanted) + layer.terms * FLT_TRUE_MIN +
                                 tolerance.atol * magnitudes[i] / (0.75 * std::sqrt(layer.terms));
          return std::isfinite(allowed) && std::abs(got - wanted) <= allowed;
        };
        for (const Kernel& kernel : layer.on_tensor_cores) {
          const Floats got = run(kernel, inputs);
          std::size_t i = 0;
          while (i < got.size() && is_right(got[i], i)) ++i;
          EXPECT_EQ(i, got.size()) << factors.name << ": " << got[i] << " in place of " << expected[i]
                                   << " from " << kernel.name;
        }
      }
    }
  }

  std::optional<Context> context_;
  Random random_{1};
  CompilePool pool_{real_environment().compile_options()};
};

TEST_F(GpuF32, ErrsNoMoreThanPlainMultiplyAdds) {
  for (const Layer& layer : layers()) {
    const NamedFloats inputs = draw(layer, {});
    const Floats expected = run(layer.reference, inputs);
    const auto error_of = [&](const Kernel& kernel) {
      const Floats got = run(kernel, inputs);
      double errors = 0, squares = 0;
      for (std::size_t i = 0; i < got.size(); ++i) {
        errors += std::pow(double{got[i]} - expected[i], 2);
        squares += std::pow(expected[i], 2);
      }
      return std::sqrt(errors / squares);
    };
    const double plain = error_of(layer.plain);
    for (const Kernel& kernel : layer.on_tensor_cores) EXPECT_LE(error_of(kernel), plain) << kernel.name;
  }
}

TEST_F(GpuF32, MeetsTheToleranceOnWideRangingTinyAndHugeInputs) {
  const Magnitudes denormal{-149, -126}, tiny{-125, -105}, large{70, 88};
  const Magnitudes huge{.least = 100, .most = 127, .planted = {FLT_MAX, -FLT_MAX}};
  expect_right({{"wide-ranging", {-30, 30}, {-30, 30}},
                {"very wide-ranging", {-149, 55}, {-149, 55}},
                {"denormal by large", denormal, large},
                {"large by denormal", large, denormal},
                {"tiny by ordinary", tiny, {}},
                {"ordinary by tiny", {}, tiny},
                {"denormal sums", {-68}, {-68}},
                {"sums that overflow when scaled", {40}, {40}},
                {"huge by tiny", huge, tiny},
                {"denormal by huge", denormal, huge},
                {"sums near the largest", {58}, {59}}});
}

TEST_F(GpuF32, PassesInfAndNanOnAsPlainF32Does) {
  const Magnitudes infinite{.planted = {INFINITY, -INFINITY, INFINITY, -INFINITY}};
  const Magnitudes nans{.planted = {NAN, -NAN, std::bit_cast<float>(0x7F800001), std::bit_cast<float>(~0U)}};
  const Magnitudes many_zeros{-160, -140}, positive{.least = 80, .has_signs = false};
  expect_right({{"infinite inputs", infinite, {}},
                {"infinite weights", {}, infinite},
                {"both infinite", infinite, infinite},
                {"infinite by zero", infinite, many_zeros},
                {"NaN inputs", nans, {}},
                {"NaN weights", {}, nans},
                {"sums that overflow", positive, positive}});
}

}  // namespace
}  // namespace tilesmith::test
