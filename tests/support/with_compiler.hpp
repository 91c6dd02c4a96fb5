#pragma once

#include "core/compile/compiler.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {

/// A Sandbox for compiling "src/k.cu", whose entry is `k`, with "include" as the include folder. NVRTC alone
/// compiles it, so that nvcc covers up no fault.
class WithCompiler : public Sandbox {
 protected:
  Program program(const std::string& text, std::map<std::string, std::string> defines = {}) const {
    return {std::make_shared<const Sources>(read_sources(write("src/k.cu", text), {path("include")})),
            std::move(defines),
            {"k"},
            {},
            "sm_80",
            {},
            Compiler::nvrtc};
  }

  /// The errors of `text` followed by an empty kernel.
  std::string errors_beside_k(const std::string& text,
                              std::map<std::string, std::string> defines = {}) const {
    return compile_here(program(text + "\n__global__ void k() {}", std::move(defines))).errors;
  }
};

}  // namespace tilesmith::test
