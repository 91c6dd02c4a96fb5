#include "cli/commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/progress_line.hpp"
#include "reports/benchmark_report.hpp"
#include "reports/check_summary.hpp"
#include "reports/export/export.hpp"
#include "reports/listings.hpp"
#include "reports/run_files.hpp"
#include "reports/tune_summary.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith::cli {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path cache_dir(const Flags& flags) {
  if (!flags.cache_dir.empty()) return flags.cache_dir;
  if (const std::string dir = variable("TILESMITH_CACHE_DIR"); !dir.empty()) return dir;
  if (const fs::path dir = variable("XDG_CACHE_HOME"); !dir.empty()) return dir / "tilesmith";
  if (const fs::path dir = variable("HOME"); !dir.empty()) return dir / ".cache/tilesmith";
  return {};
}

/// The only place that reads environment variables.
Environment environment_of(const Flags& flags) {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  Environment environment{.worker = variable("TILESMITH_WORKER"),
                          .plugin_dirs = {flags.plugin_dirs.begin(), flags.plugin_dirs.end()},
                          .cache_dir = cache_dir(flags),
                          .jobs = flags.jobs,
                          .device = flags.device};
  if (environment.worker.empty()) environment.worker = prefix / "libexec/tilesmith/tilesmith-worker";
  std::istringstream search_path(variable("TILESMITH_PLUGIN_PATH"));
  for (std::string dir; std::getline(search_path, dir, ':');) environment.plugin_dirs.emplace_back(dir);
  environment.plugin_dirs.push_back(prefix / "lib/tilesmith/plugins");
  return environment;
}

void print_json(const Json& json) {
  std::cout << json_text(json, 2) << '\n';
}

void override_settings(const Flags& flags, SearchSettings& settings) {
  if (flags.strategy) settings.strategy = *flags.strategy;
  if (flags.max_trials) settings.max_trials = flags.max_trials;
  if (flags.seed) settings.seed = *flags.seed;
  try {
    if (flags.budget) settings.budget_s = parse_duration(*flags.budget);
  } catch (const InputError& error) {
    throw InputError(fmt::format("--budget: {}", error.what()));
  }
}

}  // namespace

void print_json_error(const std::string& message) {
  print_json({{"error", message}});
}

ExitCode tune(const Flags& flags) {
  Config config(flags.config, strategy_names());
  override_settings(flags, config.settings);
  TuneJob job(config, environment_of(flags), {.out = flags.run, .replay = flags.replay, .only = flags.only});
  RunResult run;
  {
    ProgressLine line;
    run = job.run([&line](const Progress& progress) { line.show(progress); });
  }
  write_run_files(config, job, flags.run);

  if (flags.json) {
    print_json(tune_summary_json(run));
  } else {
    std::cout << '\n' << tune_summary_text(run) << std::flush;
  }
  if (run.interrupted) {
    std::cerr << "Interrupted. Every finished trial is kept; run the same command to resume.\n";
    return kInterrupted;
  }
  ExitCode code = kDone;
  for (const ProblemResult& result : run.problems) {
    if (!result.finalists.empty()) continue;
    std::cerr << fmt::format("error: {} has no winner: {}\n", result.name,
                             result.error.substr(0, result.error.find('\n')));
    code = kFailed;
  }
  if (code == kDone)
    std::cerr << fmt::format("The winners are in {}\n", (fs::path(flags.run) / "best.toml").string());
  return code;
}

ExitCode check(const Flags& flags) {
  const Config config(flags.config, strategy_names());
  const auto checks = check_config(config, environment_of(flags),
                                   {.arch = flags.arch, .compile = flags.compile, .only = flags.only});
  if (flags.json) {
    print_json(check_summary_json(checks));
  } else {
    std::cout << check_summary_text(checks);
  }
  return std::all_of(checks.begin(), checks.end(), std::mem_fn(&ProblemCheck::passed)) ? kDone : kFailed;
}

ExitCode plugins(const Flags& flags) {
  const Catalog catalog(environment_of(flags).plugin_dirs);
  if (flags.json) {
    print_json(plugins_json(catalog));
  } else {
    std::cout << plugins_text(catalog) << std::flush;
  }
  for (const std::string& fault : catalog.faults()) std::cerr << "error: " << fault << '\n';
  return catalog.faults().empty() ? kDone : kBadInput;
}

ExitCode devices(const Flags& flags) {
  const MachineSurvey survey = survey_machine(environment_of(flags));
  if (flags.json) {
    print_json(machine_json(survey));
  } else {
    std::cout << machine_text(survey);
  }
  return kDone;
}

ExitCode bench(const Flags& flags) {
  std::vector<std::string> benchmark_flags = flags.benchmark_flags;
  if (flags.json) {
    benchmark_flags.insert(benchmark_flags.begin(),
                           {"--benchmark_format=json", "--benchmark_display_aggregates_only=false"});
  }
  Rerun rerun(flags.run, environment_of(flags), flags.only);
  return run_benchmarks(rerun, benchmark_flags) ? kDone : kFailed;
}

ExitCode export_library(const Flags& flags) {
  const exports::Bundle bundle = exports::export_run({flags.run, flags.out, flags.name, flags.only}, environment_of(flags));
  if (flags.json) {
    print_json(exports::summary_json(bundle));
  } else {
    std::cout << exports::summary_text(bundle) << std::flush;
  }
  std::cerr << fmt::format("To use the library, see {}\n", (fs::path(flags.out) / "README.md").string());
  return kDone;
}

}  // namespace tilesmith::cli
