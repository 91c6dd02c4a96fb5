#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/worker/compile_pool.hpp"
#include "tracer/value_format.hpp"

namespace tilesmith::trace {

struct LaunchOptions {
  std::vector<std::string> command;
  std::filesystem::path folder;
  std::filesystem::path library;  ///< The one to inject.
  bool replace = false;           ///< Deletes an earlier trace in `folder`, which is otherwise an InputError.
  bool all_calls = false;
  bool no_libraries = false;  ///< Leaves the calls to cuBLAS, cuBLASLt and cuDNN alone.
  bool samples_stacks = false;
  bool keep_stdout_clear = false;       ///< The program's standard output goes to standard error.
  std::optional<ValueSettings> values;  ///< Traces these instead of times.
  std::string probe_ptx;                ///< For them.
};

struct LaunchOutcome {
  std::string failure;  ///< Such as "exited with code 3". Empty if the program ended well.
  bool interrupted = false;
  bool is_last = true;             ///< No other rank that writes to the folder is still running.
  std::vector<std::string> notes;  ///< Those of `Outputs`.
};

/// The kernels that look at values, for whichever GPU a program picks.
std::string probe_ptx(CompileOptions options);

/// Runs a program. Each of its processes that uses CUDA leaves a .trace file in the folder. One more gets the
/// GPUs' sensors and the CPU's counters.
LaunchOutcome run_traced(const LaunchOptions& options);

}  // namespace tilesmith::trace
