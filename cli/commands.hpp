#pragma once

#include "models/import.hpp"
#include "reports/export/export.hpp"
#include "search/init/sketch.hpp"
#include "search/jobs/check.hpp"
#include "search/jobs/compare.hpp"
#include "search/jobs/load_config.hpp"
#include "search/jobs/profile.hpp"
#include "search/jobs/tune.hpp"
#include "tracer/launcher.hpp"
#include "tracer/reports/folder_report.hpp"

namespace tilesmith::cli {

enum ExitCode { kDone = 0, kFailed = 1, kBadInput = 2, kInterrupted = 130 };

/// The flags of all commands. Most go straight into a job's options, and its command works out the rest.
struct Flags {
  bool json = false;
  Environment environment;
  std::optional<int> device;
  std::vector<std::string> devices;
  std::string config, out;
  std::optional<std::string> budget;

  TuneOptions tune;
  SearchOverrides search;
  bool no_mpi = false;

  std::string run;
  std::vector<std::string> only, benchmark_flags;

  ProfileOptions profile;
  std::vector<std::string> settings, against;

  trace::LaunchOptions trace;
  std::string traced_config;
  trace::ValueSettings value_settings;
  bool values = false, no_sampling = false;
  std::optional<std::uint64_t> gpu_mebibytes;

  importing::ImportOptions import;
  std::vector<std::string> dims, unfused;
  bool all_nodes = false, as_network = false;

  init::InitOptions init;
  CheckOptions check;
  exports::Options library;
  ReportOptions report;
  ComparisonOptions compare;
  std::string shell;
  bool clear = false;
};

ExitCode init_config(Flags& flags);
ExitCode tune(Flags& flags);
ExitCode check(Flags& flags);
ExitCode plugins(Flags& flags);
ExitCode devices(Flags& flags);
ExitCode cache(Flags& flags);
ExitCode bench(Flags& flags);
ExitCode profile(Flags& flags);
ExitCode trace_program(Flags& flags);
ExitCode import_onnx(Flags& flags);
ExitCode export_library(Flags& flags);
ExitCode report(Flags& flags);
ExitCode compare(Flags& flags);
ExitCode schema(Flags& flags);
ExitCode completion(Flags& flags);

/// With --json, standard output is one document even when the command fails.
void print_json_error(const std::exception& error);

}  // namespace tilesmith::cli
