#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tilesmith::cli {

enum ExitCode { kDone = 0, kFailed = 1, kBadInput = 2, kInterrupted = 130 };

/// The flags of all commands.
struct Flags {
  bool json = false;
  std::vector<std::string> plugin_dirs, only, warm_start;
  std::string cache_dir;
  std::size_t jobs = 0;
  std::optional<int> device;
  std::vector<std::string> devices;
  bool no_mpi = false, paced = false;

  std::string config, run, out, name;
  std::optional<std::string> replay, budget, strategy;
  std::optional<std::int64_t> max_trials, seed;
  std::string arch = "sm_90a";
  std::size_t compile = 0;
  std::vector<std::string> benchmark_flags;

  std::vector<std::string> runs;
  std::string format;

  std::string family;
  std::vector<std::string> settings, against;
  bool lines = false;

  std::vector<std::string> program;
  bool force = false, all_calls = false;
  bool values = false, no_sampling = false;
  std::optional<int> mantissa_bits;
  std::optional<std::uint64_t> gpu_mebibytes;
  std::optional<std::size_t> node, object;
  double prune = 0;

  std::vector<std::int64_t> batches;
  std::vector<std::string> dims, unfused;
  std::string dtype, layout;
  bool weights = false, all_nodes = false;

  std::vector<std::string> recordings, strategies;
  std::vector<std::size_t> evals{25, 50, 100, 200};
  std::size_t seeds = 20, in_flight = 1;
  bool counter_guidance = false;

  std::string shell;
};

ExitCode tune(const Flags& flags);
ExitCode check(const Flags& flags);
ExitCode plugins(const Flags& flags);
ExitCode devices(const Flags& flags);
ExitCode bench(const Flags& flags);
ExitCode profile(const Flags& flags);
ExitCode trace_program(const Flags& flags);
ExitCode import_onnx(const Flags& flags);
ExitCode export_library(const Flags& flags);
ExitCode report(const Flags& flags);
ExitCode compare(const Flags& flags);
ExitCode schema(const Flags& flags);
ExitCode completion(const Flags& flags);

/// With --json, standard output is one document even when the command fails.
void print_json_error(const std::string& message);

}  // namespace tilesmith::cli
