#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/compile/sources.hpp"

namespace tilesmith {

/// Which compiler a user's source gets. With `automatic`, nvcc gets what NVRTC cannot compile.
enum class Compiler { automatic, nvrtc, nvcc };
constexpr auto spellings(Compiler /*tag*/) {
  return std::array{"auto", "nvrtc", "nvcc"};
}
TILESMITH_DECLARE_JSON(Compiler);

/// Everything that one compile needs.
struct Program {
  std::shared_ptr<const Sources> sources;
  std::map<std::string, std::string> defines;
  std::vector<std::string> entries;
  std::vector<std::string> flags;
  std::string target;                ///< "sm_90a" gives a cubin, and "compute_80" gives PTX.
  std::vector<std::string> symbols;  ///< `__constant__` variables to look up, such as "sim::coeffs".
  Compiler compiler = Compiler::automatic;

  bool may_use_nvcc() const { return sources->is_users && compiler != Compiler::nvrtc; }

  /// Covers all of the above, and the compiler.
  std::string key() const;
  /// Also covers nvcc, and what a Binary tells. The cache keeps failures too, and one must not outlast the
  /// lack of it.
  std::string cache_key() const;
};
TILESMITH_DECLARE_JSON(Program);

/// The type of a kernel's parameter, as far as arguments are checked against it.
struct KernelParameter {
  /// signature_probe.cuh has the same list. An enum is an integer.
  enum class Kind { other, integer, boolean, floating, f16, bf16 };

  Kind kind = Kind::other;  ///< Of the pointee, for a pointer.
  std::int64_t bytes = 0;   ///< Likewise; 0 for a pointee of kind `other`.
  bool is_pointer = false;
  bool is_const = false;  ///< A pointer to const.
  int tables = 0;  ///< 1 for a pointer to pointers, and so on. The members above then describe the last.
  std::vector<std::string> texture_reads;  ///< The PTX opcodes that read it, or a field of it, as a texture.
};
constexpr auto spellings(KernelParameter::Kind /*tag*/) {
  return std::array{"other", "integer", "boolean", "floating", "f16", "bf16"};
}
TILESMITH_DECLARE_JSON(KernelParameter::Kind);
TILESMITH_DECLARE_JSON(KernelParameter);

/// What a kernel does with a `__constant__` or `__device__` variable.
struct VariableUse {
  /// Where its first value comes from. Host code is hidden, and never runs.
  enum class Start { initialised, blank, from_host };

  std::string name, symbol;  ///< In the source, and lowered.
  Start start = Start::initialised;
  bool is_constant = false, is_read = false;
  bool is_written = false;       ///< Or it may be, as its address goes out of sight.
  std::int64_t fixed_bytes = 0;  ///< How far it is read at offsets that are known when compiling.
};
constexpr auto spellings(VariableUse::Start /*tag*/) {
  return std::array{"initialised", "blank", "from_host"};
}
TILESMITH_DECLARE_JSON(VariableUse::Start);
TILESMITH_DECLARE_JSON(VariableUse);

struct KernelInfo {
  std::string symbol;
  int registers = 0;
  std::int64_t spill_bytes = 0;
  std::int64_t static_shared_bytes = 0;
  std::vector<KernelParameter> parameters;
  bool waits_for_previous = false;  ///< It has a `griddepcontrol.wait`.
  bool syncs_grid = false;          ///< It needs a cooperative launch.
  std::vector<VariableUse> variables;
  bool launches_kernels = false;
  std::vector<std::string> texture_reads;  ///< The PTX opcodes of those that were traced to no parameter.
};
TILESMITH_DECLARE_JSON(KernelInfo);

/// How a compile departed from the plain one with NVRTC.
struct Route {
  std::string nvcc;                    ///< Such as "nvcc 13.0", if that compiled it.
  std::vector<std::string> constants;  ///< Those of Program::defines that are constants instead of macros.
  bool int128 = false;                 ///< NVRTC had --device-int128.
  bool relocatable = false;            ///< It had -rdc=true, which the flags lack.
};
TILESMITH_DECLARE_JSON(Route);

struct Binary {
  std::vector<std::uint8_t> cubin;                   ///< For a "compute_" target, PTX that ends with a NUL.
  std::map<std::string, KernelInfo> kernels;         ///< By entry.
  std::map<std::string, std::string> symbols;        ///< The lowered name of each of Program::symbols.
  std::map<std::string, std::int64_t> symbol_bytes;  ///< And its size.
  std::vector<std::string> undefined;  ///< Functions and variables that it uses, and that no file defines.
  std::vector<std::string> warnings;   ///< The compiler's, one line each.
  bool is_surveyed = false;            ///< False in older stores, which lack what `survey_code` finds.
  Route route;
};
TILESMITH_DECLARE_JSON(Binary);

struct Compiled {
  std::optional<Binary> binary;
  std::string errors;  ///< Why there is no binary.
  bool timed_out = false;
  double seconds = 0;
};
TILESMITH_DECLARE_JSON(Compiled);

}  // namespace tilesmith
