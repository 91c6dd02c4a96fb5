#include "cli/commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/completion.hpp"
#include "cli/progress_line.hpp"
#include "core/base/lists.hpp"
#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "core/compile/scratch_folder.hpp"
#include "core/config/schema.hpp"
#include "models/import_network.hpp"
#include "reports/benchmark_report.hpp"
#include "reports/check_summary.hpp"
#include "reports/comparison_summary.hpp"
#include "reports/export/summary.hpp"
#include "reports/html/page.hpp"
#include "reports/import_summary.hpp"
#include "reports/init_summary.hpp"
#include "reports/listings.hpp"
#include "reports/network_summary.hpp"
#include "reports/profile/profile_json.hpp"
#include "reports/profile/profile_text.hpp"
#include "reports/report_file.hpp"
#include "reports/run_files.hpp"
#include "reports/tune_summary.hpp"
#include "search/cluster/cluster.hpp"
#include "search/strategies/registry.hpp"
#include "tracer/reports/folder_report.hpp"
#include "tracer/reports/summary_text.hpp"

namespace tilesmith::cli {
namespace {

namespace fs = std::filesystem;

fs::path prefix() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

int parse_device(const std::string& text) {
  int device = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), device);
  if (error != std::errc() || *end != '\0')
    throw InputError(fmt::format("--devices: expected all, or numbers such as 0,2, not '{}'", text));
  return device;
}

std::pair<std::string, std::int64_t> parse_dim(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  std::int32_t size = 0;
  const auto [end, error] = std::from_chars(text.data() + equals + 1, text.data() + text.size(), size);
  if (equals == std::string::npos || error != std::errc() || *end != '\0' || size < 0)
    throw InputError(fmt::format("--dim '{}': write NAME=SIZE", text));
  return {text.substr(0, equals), size};
}

Environment environment_of(const Flags& flags) {
  Environment asked = flags.environment;
  asked.device = flags.device.value_or(0);
  if (flags.device) asked.devices = {*flags.device};
  for (const std::string& device : flags.devices) {
    if (fold_spelling(device) == "all") {
      asked.all_devices = true;
    } else {
      asked.devices.push_back(parse_device(device));
    }
  }
  return complete_environment(std::move(asked), prefix());
}

/// As --json prints it.
std::string document(const Json& json) {
  return json_text(json, 2) + '\n';
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::cerr << "note: " << note << '\n';
}

std::optional<double> duration_of(const char* flag, const std::optional<std::string>& text) {
  try {
    return text ? std::optional(parse_duration(*text)) : std::nullopt;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", flag, error.what()));
  }
}

importing::ImportOptions& import_options(Flags& flags) {
  importing::ImportOptions& options = flags.import;
  options.module = prefix() / "lib/tilesmith/onnx.so";
  options.fuses_pools = !contains(flags.unfused, "pool");
  options.fuses_mlps = !contains(flags.unfused, "mlp");
  options.fuses_blocks = !contains(flags.unfused, "block");
  for (const std::string& text : flags.dims) {
    const auto [name, size] = parse_dim(text);
    if (options.sizes.emplace(name, size).first->second != size)
      throw InputError(fmt::format("--dim gives '{}' two sizes; give it one", name));
  }
  duration_of("--total-budget", options.total_budget);  // The config gets it as it was written.
  return options;
}

bool names_a_model(const Flags& flags) {
  if (extension_of(flags.config) == ".onnx") return true;
  const importing::ImportOptions& options = flags.import;
  if (options.batches.empty() && options.dtype.empty() && options.layout.empty() && !options.total_budget &&
      flags.dims.empty() && flags.unfused.empty() && !options.counts_tokens())
    return false;
  throw InputError(
      fmt::format("{}: --batch, --dim, --length, --max-length, --cache, --dtype, --layout, --no-fuse and "
                  "--total-budget are for an .onnx model; set a config's keys in the config",
                  flags.config));
}

/// Writes the model's network to `folder`. That config then takes the model's place among the flags.
void import_for(const std::string& command, Flags& flags, const fs::path& folder) {
  importing::ImportOptions& options = import_options(flags);
  options.model = flags.config;
  options.out = folder / "model.toml";
  print_notes(importing::import_network_for(command, options)["notes"]);
  flags.config = options.out;
}

Config tuning_config(Flags& flags) {
  flags.search.budget_s = duration_of("--budget", flags.budget);
  return load_tuning_config(flags.config, environment_of(flags), flags.search);
}

/// Rank 0 prints its errors and gives the job's exit code.
ExitCode assist(Flags& flags) {
  try {
    std::optional<ScratchFolder> folder;  // Only rank 0 writes to the run.
    if (names_a_model(flags)) import_for("tune", flags, folder.emplace().path());
    assist_tuning(tuning_config(flags), environment_of(flags), flags.tune);
  } catch (const std::exception& error) {
    flags.tune.cluster->send(report_of(error));
  }
  return kDone;
}

}  // namespace

void print_json_error(const std::exception& error) {
  Json json{{"error", error.what()}};
  if (const auto* nodes = dynamic_cast<const importing::UncoveredNodes*>(&error))
    json["networks"] = Json::array({{{"name", "model"}, {"steps", 0}, {"uncovered", nodes->names}}});
  std::cout << document(json);
}

ExitCode init_config(Flags& flags) {
  const init::Sketch sketch = init::sketch_kernel(flags.init, environment_of(flags));
  const fs::path out = flags.out.empty() ? sketch.head.short_name() + ".toml" : flags.out;
  if (extension_of(out) != ".toml")
    throw InputError(fmt::format("--out {}: this writes a config, so name a .toml file", flags.out));
  const std::string config = init::draft_config(sketch, flags.init, out.parent_path());
  Outputs outputs(out.parent_path(), "init", {flags.init.source});
  outputs.claim(out.filename());
  outputs.write(out.filename(), config);
  print_notes(outputs.notes());
  const Json summary = init::summary_json(sketch, config, out);
  std::cout << (flags.json ? document(summary) : init::summary_text(summary));
  return kDone;
}

ExitCode tune(Flags& flags) {
  TuneOptions& options = flags.tune;
  std::optional<Cluster> cluster;
  if (const auto launch = detect_launch(); launch && !flags.no_mpi)
    options.cluster = &cluster.emplace(*launch, prefix());
  if (cluster && !cluster->leads()) return assist(flags);

  if (names_a_model(flags)) import_for("tune", flags, options.out);
  const Config config = tuning_config(flags);
  print_notes(config.notes());
  TuneOutputs outputs(config, options);
  TuneJob job(config, environment_of(flags), options);
  RunResult run;
  {
    ProgressLine line;
    run = job.run([&line](const Progress& progress) { line.show(progress); });
  }
  print_notes(outputs.write(job));

  std::cout << (flags.json ? document(tune_summary_json(run)) : '\n' + tune_summary_text(run));
  // Open MPI 5 cuts into a long output if standard error follows at once, and the JSON says all of this.
  std::ostream remarks(cluster && flags.json ? nullptr : std::cerr.rdbuf());
  if (run.interrupted) {
    remarks << "Interrupted. Every finished trial is kept; run the same command to resume.\n";
    return kInterrupted;
  }
  ExitCode code = kDone;
  for (const ProblemResult& result : run.problems) {
    if (!result.finalists.empty()) continue;
    const bool is_needed = !is_only_fused(result, run.problems);
    remarks << fmt::format("{}: {} has no winner: {}\n", is_needed ? "error" : "note", result.name,
                           result.error.substr(0, result.error.find('\n')));
    if (is_needed) code = kFailed;
  }
  if (code == kDone) remarks << fmt::format("The winners are in {}\n", (options.out / "best.toml").string());
  return code;
}

ExitCode check(Flags& flags) {
  std::optional<ScratchFolder> folder;
  if (names_a_model(flags)) import_for("check", flags, folder.emplace().path());
  const Config config = load_config(flags.config, environment_of(flags));
  const auto checks = check_config(config, environment_of(flags), flags.check);
  std::cout << (flags.json ? document(check_summary_json(checks)) : check_summary_text(checks));
  return std::ranges::all_of(checks, &ProblemCheck::passed) ? kDone : kFailed;
}

ExitCode plugins(Flags& flags) {
  const Catalog catalog(environment_of(flags).plugin_dirs);
  const StrategyRegistry strategies(environment_of(flags).plugin_dirs);
  std::cout << (flags.json ? document(plugins_json(catalog, strategies)) : plugins_text(catalog, strategies));
  const std::vector<std::string> faults = plugin_faults(catalog, strategies);
  for (const std::string& fault : faults) std::cerr << "error: " << fault << '\n';
  return faults.empty() ? kDone : kBadInput;
}

ExitCode devices(Flags& flags) {
  const MachineSurvey survey = survey_machine(environment_of(flags));
  std::cout << (flags.json ? document(machine_json(survey)) : machine_text(survey));
  return kDone;
}

ExitCode cache(Flags& flags) {
  const Environment environment = environment_of(flags);
  const fs::path& folder = environment.cache_dir;
  if (folder.empty()) throw InputError("there is no cache, as HOME is not set; name one with --cache-dir");
  if (fs::exists(folder) && !fs::is_directory(folder))
    throw InputError(fmt::format("{}: it is not a folder; name another cache", folder.string()));
  const CompileCache kernels(folder);
  const CompileCache::Usage removed = flags.clear ? kernels.clear() : CompileCache::Usage(),
                            kept = kernels.usage();
  Json summary{{"folder", folder.string()},
               {"entries", kept.entries},
               {"bytes", kept.bytes},
               {"cap_bytes", environment.cache_cap_bytes},
               {"winners_folder", environment.winners_dir.string()}};
  if (flags.clear) summary["removed"] = {{"entries", removed.entries}, {"bytes", removed.bytes}};
  std::cout << (flags.json ? document(summary) : cache_text(summary));
  return kDone;
}

ExitCode bench(Flags& flags) {
  std::vector<std::string>& benchmark_flags = flags.benchmark_flags;
  if (flags.json) {
    benchmark_flags.insert(benchmark_flags.begin(),
                           {"--benchmark_format=json", "--benchmark_display_aggregates_only=false"});
  }
  std::optional<ReportFile> file;
  if (const fs::path out = benchmark_out(benchmark_flags); !out.empty())
    file.emplace(out, "bench", Paths{fs::path(flags.run) / "trials.db"});
  Rerun rerun(flags.run, environment_of(flags), flags.only);
  const BenchmarkOutcome outcome = run_benchmarks(rerun, benchmark_flags);
  if (file && !outcome.file_text.empty()) print_notes(file->write(outcome.file_text));
  return outcome.passed ? kDone : kFailed;
}

ExitCode profile(Flags& flags) {
  ProfileOptions& options = flags.profile;
  for (const std::string& text : flags.settings) {
    if (text.find('=') == std::string::npos)
      throw InputError(fmt::format("--set '{}': write NAME=VALUE", text));
    options.pick.add(text);
  }
  if (!flags.against.empty()) options.against.emplace();
  for (const std::string& text : flags.against) options.against->add(text);
  if (options.against && options.against->empty())
    throw InputError("--against: name a family, or NAME=VALUE");
  std::optional<ReportFile> page;
  std::optional<ProfileOutputs> run;
  if (!flags.out.empty()) {
    if (extension_of(flags.out) != ".html")
      throw InputError(fmt::format("--out {}: this writes a page, so name an .html file", flags.out));
    page.emplace(flags.out, "profile", Paths{options.input});
  } else if (fs::is_directory(options.input) && options.pick.empty()) {
    if (::access(options.input.c_str(), W_OK) == 0) {
      run.emplace(options.input);
    } else {  // It may be someone else's run.
      print_notes(
          {fmt::format("cannot write to {}, so this profile is not kept there", options.input.string())});
    }
  }

  const Profiles profiles = profile_candidates(options, environment_of(flags));
  const Json json = profile_json(profiles);
  const auto failures = std::ranges::count_if(
      profiles.problems, [](const ProblemProfile& problem) { return !problem.error.empty(); });
  // The files come first, as a closed pipe ends the program.
  if (page) print_notes(page->write(format_page({{"profiles", json}})));
  const bool is_kept = run && failures < std::ssize(profiles.problems);
  if (is_kept) print_notes(run->write(profiles));
  std::cout << (flags.json ? document(json) : profile_text(json));
  if (is_kept) std::cerr << fmt::format("This is also in {}\n", (options.input / "report.html").string());
  return failures > 0 ? kFailed : kDone;
}

ExitCode trace_program(Flags& flags) {
  trace::LaunchOptions& options = flags.trace;
  options.folder = flags.out;
  options.library = prefix() / "lib/tilesmith/tracer.so";
  options.keep_stdout_clear = flags.json;
  if (flags.values) {
    trace::ValueSettings& settings = options.values.emplace(flags.value_settings);
    settings.samples_calls = !flags.no_sampling;
    if (flags.gpu_mebibytes) settings.gpu_memory_bytes = *flags.gpu_mebibytes << 20;
    options.probe_ptx = trace::probe_ptx(environment_of(flags).compile_options());
  }
  std::optional<trace::ConfigFile> config;
  if (!flags.traced_config.empty()) config.emplace(flags.traced_config, options.command);
  const trace::LaunchOutcome outcome = trace::run_traced(options);
  print_notes(outcome.notes);
  bool used_cuda = true, lacks_config = false;
  if (outcome.is_last) {
    Outputs outputs(flags.out, "trace");
    const Json summary = trace::write_trace_files(flags.out, outputs);
    print_notes(outputs.notes());
    used_cuda = summary["used_cuda"];
    std::cout << (flags.json ? document(summary) : '\n' + trace::summary_text(summary, true));
    std::cerr << (flags.values ? fmt::format("See {}/report.html for the value-flow graph\n", flags.out)
                               : fmt::format("See {0}/report.html, or open {0}/timeline.json in Perfetto\n",
                                             flags.out));
    if (config) {
      const auto [layers, notes] = config->write(summary);
      print_notes(notes);
      lacks_config = layers == 0;
      std::cerr << (lacks_config ? "error: no call was a matrix product or a convolution that can be tuned, "
                                   "so no config was written\n"
                                 : fmt::format("Wrote {} for `tilesmith tune`\n", flags.traced_config));
    }
  } else if (!outcome.failure.empty()) {
    std::cerr << fmt::format("If the other ranks are killed, `tilesmith report {}` still gives the trace\n",
                             flags.out);
  }
  if (outcome.interrupted) return kInterrupted;
  if (outcome.failure.empty() && used_cuda) return lacks_config ? kFailed : kDone;
  std::cerr << fmt::format("error: {} {}\n", options.command.front(),
                           outcome.failure.empty() ? "did not use CUDA" : outcome.failure);
  return kFailed;
}

ExitCode import_onnx(Flags& flags) {
  const importing::ImportOptions& options = import_options(flags);
  if (flags.as_network) {
    const Json summary = importing::import_network(options);
    std::cout << (flags.json ? document(summary) : network_summary_text(summary));
    std::cerr << fmt::format("Wrote {}\n", options.out.string());
    return kDone;
  }
  const Json summary = importing::import_model(options);
  std::cout << (flags.json ? document(summary) : import_summary_text(summary, flags.all_nodes));
  if (summary["layers"].empty()) {
    std::cerr << "error: no node of this model can be tuned, so no config was written\n";
    return kFailed;
  }
  std::cerr << fmt::format("Wrote {}\n", options.out.string());
  return kDone;
}

ExitCode export_library(Flags& flags) {
  const exports::Bundle bundle = exports::export_run(flags.library, environment_of(flags));
  std::cout << (flags.json ? document(exports::summary_json(bundle)) : exports::summary_text(bundle));
  std::cerr << fmt::format("To use the library, see {}\n", (flags.library.out / "README.md").string());
  return kDone;
}

ExitCode report(Flags& flags) {
  ReportOptions& options = flags.report;
  if (options.format.empty()) options.format = format_for(flags.out, options.runs);
  std::optional<ReportFile> file;
  // What it reads, a store or a trace's records, is never a file that a report may replace.
  if (!flags.out.empty()) file.emplace(flags.out, owner_of_report(flags.out, options), Paths());
  const TrialReport made = report_trials(options);
  Json summary{{"format", options.format},
               {"problems", made.problems},
               {"trials", made.trials},
               {"traces", made.traces}};
  if (file) {
    print_notes(file->write(made.text));
    summary["out"] = flags.out;
    if (flags.json) std::cout << document(summary);
    std::cerr << fmt::format("Wrote {} to {}\n",
                             made.traces == 0 ? counted(made.trials, "trial") : "the report", flags.out);
  } else if (flags.json && !made.is_json) {
    summary["text"] = made.text;
    std::cout << document(summary);
  } else {
    std::cout << made.text;
  }
  return kDone;
}

ExitCode compare(Flags& flags) {
  const ComparisonOptions& options = flags.compare;
  Paths inputs = options.files;
  inputs.insert(inputs.end(), options.warm_start.begin(), options.warm_start.end());
  inputs.push_back(options.config);
  std::optional<ReportFile> curves;
  if (!flags.out.empty()) curves.emplace(flags.out, "compare-strategies", inputs);
  const std::vector<Comparison> scores = compare_strategies(options, environment_of(flags));
  if (curves) print_notes(curves->write(format_curves(scores, flags.out)));
  std::cout << (flags.json ? document(comparison_json(scores)) : comparison_text(scores));
  return kDone;
}

ExitCode schema(Flags& flags) {
  const std::vector<fs::path> folders = environment_of(flags).plugin_dirs;
  const Catalog catalog(folders);
  print_notes(catalog.faults());
  std::cout << document(config_schema(catalog, StrategyRegistry(folders).names()));
  return kDone;
}

ExitCode completion(Flags& flags) {
  const std::string script = embedded_shells().at("tilesmith." + flags.shell);
  std::cout << (flags.json ? document({{"shell", flags.shell}, {"script", script}}) : script);
  return kDone;
}

}  // namespace tilesmith::cli
