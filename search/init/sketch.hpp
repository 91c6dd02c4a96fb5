#pragma once

#include "search/gpu/environment.hpp"
#include "search/init/kernel_heads.hpp"

namespace tilesmith::init {

struct InitOptions {
  std::filesystem::path source;
  std::string kernel;  ///< A name, with template arguments or without, or a number in the list.
  std::vector<std::filesystem::path> include_dirs;
  std::vector<std::string> defines;  ///< NAME=VALUE, for a macro or a template parameter.
  std::string arch = "sm_90a";
};

/// A macro or a template parameter, and a value with which the kernel compiles.
struct Knob {
  std::string name, value;
  std::string cast;       ///< The enum that a number is converted to.
  bool is_guess = false;  ///< Neither the user nor the source gave the value.
  bool is_macro = false;
  bool is_fixed = false;  ///< A template argument that is no number and no boolean, such as a type.
};

/// A parameter of the kernel, or a variable that it reads and that nothing fills.
struct Argument {
  Declared declared;
  std::string type;  ///< As the compiler has it, such as "float const*".
  KernelParameter traits;
  bool is_variable = false;
};

/// What the source and the compiler say of one kernel.
struct Sketch {
  std::vector<KernelHead> kernels;  ///< All that the source has.
  KernelHead head;
  KernelUses uses;
  std::string entry;  ///< As a config has it, such as "saxpy<{ITEMS}>".
  std::vector<Knob> knobs;
  std::vector<Argument> arguments;
  std::int64_t static_shared_bytes = 0;
  bool syncs_grid = false;
  std::shared_ptr<const Sources> sources;
};

/// Picks a kernel, and compiles it. If that fails, the InputError has the compiler's message.
Sketch sketch_kernel(const InitOptions& options, const Environment& environment);

}  // namespace tilesmith::init
