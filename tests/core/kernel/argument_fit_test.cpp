#include "core/kernel/argument_fit.hpp"

#include <fmt/format.h>

#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

using enum DataType;

class ArgumentFit : public WithCompiler {
 protected:
  /// A parameter's C++ type, an argument, and what the message says that the kernel takes. "" if they fit.
  struct Case {
    std::string parameter;
    DataType type;
    std::string takes;
    Role role = Role::in;
  };

  /// Passes scalars of these bits, or buffers if there are none.
  void expect_verdicts(const std::vector<Case>& cases, std::optional<std::uint64_t> bits) const {
    Program kernels = program(
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\nstruct Opaque; struct View { float* data; };\n"
        "enum class Mode : short {};\ntemplate <class T> struct Of { using Type = T; };\n"
        "template <class T> __global__ void k(int, typename Of<T>::Type) {}");
    kernels.entries.clear();
    for (const Case& one : cases) kernels.entries.push_back(fmt::format("k<{}>", one.parameter));
    const Compiled compiled = compile_here(kernels);
    ASSERT_TRUE(compiled.binary) << compiled.errors;
    for (const Case& one : cases) {
      const std::string entry = fmt::format("k<{}>", one.parameter);
      const Plan plan{.buffers = {{.name = "x", .type = one.type, .role = one.role}},
                      .launches = {{.entry = entry, .args = {{"n", i32, 1}, {"x", one.type, bits}}}}};
      const std::string message = misfit_argument(plan, *compiled.binary).value_or("");
      EXPECT_EQ(message.substr(0, message.find(", but `args` gives 'x'")),
                one.takes.empty() ? "" : fmt::format("argument 2 of {} takes {}", entry, one.takes));
    }
  }
};

TEST_F(ArgumentFit, Scalars) {
  expect_verdicts({{"int", u32, ""},
                   {"size_t", i64, ""},
                   {"Mode", i16, ""},
                   {"bool", boolean, ""},
                   {"const double", f64, ""},
                   {"__half", f16, ""},
                   {"__half2", u32, ""},
                   {"int", i64, "a 32-bit integer"},
                   {"int", f32, "a 32-bit integer"},
                   {"float", i32, "a float"},
                   {"float", f64, "a float"},
                   {"__half", bf16, "a __half"},
                   {"bool", i32, "a bool"},
                   {"float4", f32, "a struct of 16 bytes"},
                   {"float*", u64, "a pointer to float"}},
                  1);
}

TEST_F(ArgumentFit, OnlyAU64ZeroIsANullPointer) {
  expect_verdicts({{"const float*", u64, ""}, {"void*", i32, "a pointer"}}, 0);
}

TEST_F(ArgumentFit, Buffers) {
  expect_verdicts({{"const float* __restrict__", f32, ""},
                   {"volatile unsigned*", i32, ""},
                   {"void*", f16, ""},
                   {"const char*", f64, ""},
                   {"float4*", f16, ""},
                   {"Opaque*", f32, ""},
                   {"View", f32, ""},
                   {"unsigned short*", bf16, ""},
                   {"Mode*", u16, ""},
                   {"bool*", u8, ""},
                   {"float (*)[4]", f32, ""},
                   {"const float*", i8, "", Role::workspace},
                   {"int*", f16, "", Role::packed},
                   {"float* __restrict__", f16, "a pointer to float"},
                   {"__nv_bfloat16*", f16, "a pointer to __nv_bfloat16"},
                   {"const __half*", u16, "a pointer to const __half"},
                   {"int*", f32, "a pointer to 32-bit integers"},
                   {"int*", i64, "a pointer to 32-bit integers"},
                   {"bool*", f32, "a pointer to bool"},
                   {"const double (*)[4]", f32, "a pointer to const double"},
                   {"size_t", u64, "a 64-bit integer"},
                   {"const float*", f32, "a pointer to const float", Role::out},
                   {"const void*", f32, "a pointer to const", Role::inout}},
                  std::nullopt);
}

TEST_F(ArgumentFit, ALaunchMayReadAnOutputThatAnotherWrites) {
  Program kernels = program(
      "extern \"C\" __global__ void k(float* __restrict__) {}\n__global__ void reads(const float*) {}");
  kernels.entries = {"k", "reads"};
  kernels.flags = {"-std=c++11"};  // The oldest that the probe must work with.
  const Binary binary = compile_here(kernels).binary.value();
  Plan plan{.buffers = {{.name = "y", .role = Role::out}},
            .launches = {{.entry = "reads", .args = {{"y"}}}, {.entry = "k", .args = {{"y"}}}}};
  EXPECT_EQ(misfit_argument(plan, binary), std::nullopt);

  plan.launches[1].args.clear();
  EXPECT_EQ(misfit_argument(plan, binary), "k takes 1 argument, but `args` gives 0");
}

using MisfitArguments = OnTestDevice;

TEST_F(MisfitArguments, FailCheckAndTuneWithoutALaunch) {
  write("k.cu", "__global__ void k(float, int, float, float, float*) {}");
  write("plain.cu", kScriptedSource);
  const std::string config = scripted({.more = "reference.source = 'plain.cu'"});
  const std::string message =
      "argument 2 of k takes a 32-bit integer, but `args` gives 'fault', a scalar of type f32";
  const Outcome checked = tilesmith({"check", write("c.toml", config), "--compile", "1"});
  EXPECT_EQ(checked.code, 1);
  EXPECT_THAT(checked.out, HasSubstr("launch_failed: " + message));
  const Outcome tuned = tune(config);
  EXPECT_EQ(tuned.code, 1);
  EXPECT_THAT(tuned.problem()["failure_examples"]["launch_failed"].get<std::string>(), HasSubstr(message));
}

TEST_F(MisfitArguments, AreRefusedForTheReferenceToo) {
  write("plain.cu", "__global__ void k(float, float, float, float, double*) {}");
  const std::string config = scripted({.more = "reference.source = 'plain.cu'"});
  for (const Outcome& outcome :
       {tilesmith({"check", write("c.toml", config), "--compile", "1"}), tune(config)}) {
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.out, HasSubstr("argument 5 of k takes a pointer to double"));
  }
}

}  // namespace
}  // namespace tilesmith::test
