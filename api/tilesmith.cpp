#include <fmt/format.h>

#include <exception>
#include <nlohmann/json.hpp>
#include <tilesmith/tilesmith.hpp>

#include "api/job.hpp"
#include "api/results.hpp"
#include "core/base/lists.hpp"
#include "core/base/system_library.hpp"
#include "core/base/text.hpp"
#include "core/compile/scratch_folder.hpp"
#include "models/import_network.hpp"
#include "reports/export/export.hpp"
#include "reports/export/summary.hpp"
#include "reports/run_files.hpp"
#include "search/jobs/load_config.hpp"

namespace tilesmith::api {
namespace {

namespace fs = std::filesystem;

fs::path locate_prefix() {
  std::error_code ignored;
  return fs::canonical(library_of(&locate_prefix), ignored).parent_path().parent_path();
}

/// Found as the library loads: the loader's path to it may be relative to a folder that the program leaves.
const fs::path kPrefix = locate_prefix();

template <class Options>
Environment environment_of(const Options& options, Environment asked = {}) {
  asked.plugin_dirs = options.plugin_dirs;
  asked.cache_dir = options.cache_dir;
  asked.jobs = options.jobs;
  return installed_environment(std::move(asked));
}

SearchOverrides overrides_of(const TuneOptions& options) {
  SearchOverrides overrides{.strategy = options.strategy,
                            .max_trials = options.max_trials,
                            .seed = options.seed,
                            .no_baselines = options.no_baselines,
                            .no_counters = options.no_counters,
                            .fresh = options.fresh};
  if (options.budget) overrides.budget_s = options.budget->count();
  return overrides;
}

bool is_model(const fs::path& config, const ModelOptions& model) {
  if (extension_of(config) == ".onnx") return true;
  if (model.batches.empty() && model.dims.empty() && model.dtype.empty() && model.layout.empty() &&
      model.lengths.empty() && model.max_length == 0 && model.cache == 0)
    return false;
  throw tilesmith::InputError(config.string() +
                              ": batches, dims, lengths, cache, dtype and layout are for an .onnx model; set "
                              "a config's keys in the config");
}

void require_choice(const char* option, const std::string& given, const std::vector<std::string>& known) {
  if (!given.empty() && !contains(known, given))
    throw tilesmith::InputError(
        fmt::format("{}: there is no '{}'; {}", option, given, suggestion(given, known)));
}

/// Writes the model's network to `folder`, and gives its config.
fs::path import_into(const fs::path& folder, const char* command, const fs::path& file,
                     const ModelOptions& model) {
  require_choice("dtype", model.dtype, {"f32", "tf32", "f16", "bf16"});
  require_choice("layout", model.layout, {"nchw", "nhwc"});
  for (const std::int64_t batch : model.batches) {
    if (batch < 1 || batch > importing::kLargestBatch)
      throw tilesmith::InputError(
          fmt::format("batch: expected 1 to {}, not {}", importing::kLargestBatch, batch));
  }
  for (const auto& [name, size] : model.dims) {
    if (size < 0 || size > INT32_MAX)
      throw tilesmith::InputError(fmt::format("dims: '{}' cannot be {}", name, size));
  }
  const importing::ImportOptions options{.model = file,
                                         .out = folder / "model.toml",
                                         .module = kPrefix / "lib/tilesmith/onnx.so",
                                         .batches = model.batches,
                                         .sizes = model.dims,
                                         .dtype = model.dtype,
                                         .layout = model.layout,
                                         .lengths = model.lengths,
                                         .max_length = model.max_length,
                                         .cache = model.cache};
  importing::import_network_for(command, options);
  return options.out;
}

}  // namespace

Environment installed_environment(Environment asked) {
  return complete_environment(std::move(asked), kPrefix);
}

std::string version() {
  return TILESMITH_VERSION;
}

TuneResult tune(const fs::path& config, const fs::path& out, const TuneOptions& options) {
  return tune_config(config, nullptr, out, options);
}

TuneResult tune_config(const fs::path& config, const Json* root, const fs::path& out,
                       const TuneOptions& options) {
  // The callback's exception is held back, so that the job neither takes it for its own nor skips its files.
  std::exception_ptr callers_error;
  const auto listener = [&](const tilesmith::Progress& progress) {
    try {
      if (options.on_progress && !callers_error) options.on_progress(public_form(progress));
    } catch (...) {
      callers_error = std::current_exception();
      set_interrupted(true);
    }
  };
  auto result = run_job(options.stop, [&] {
    const fs::path file =
        is_model(config, options.model) ? import_into(out, "tune", config, options.model) : config;
    const Config parsed = load_tuning_config(file, environment_of(options), overrides_of(options), root);
    const Environment gpus{.winners_dir = options.winners_dir,
                           .device = options.device,
                           .devices = options.devices,
                           .all_devices = options.all_devices};
    const tilesmith::TuneOptions asked{
        .out = out, .replay = options.replay, .only = options.only, .warm_start = options.warm_start};
    TuneOutputs outputs(parsed, asked);
    TuneJob job(parsed, environment_of(options, gpus), asked);
    const RunResult run = job.run(listener);
    outputs.write(job);
    return public_form(run);
  });
  if (callers_error) std::rethrow_exception(callers_error);
  if (result) return *std::move(result);
  return public_form(RunResult{.replayed = options.replay.has_value(), .interrupted = true});
}

CheckResult check(const fs::path& config, const CheckOptions& options) {
  return check_config(config, nullptr, options);
}

CheckResult check_config(const fs::path& config, const Json* root, const CheckOptions& options) {
  auto result = run_job(options.stop, [&] {
    std::optional<ScratchFolder> folder;
    const fs::path file = is_model(config, options.model)
                              ? import_into(folder.emplace().path(), "check", config, options.model)
                              : config;
    return public_form(
        tilesmith::check_config(load_config(file, environment_of(options), root), environment_of(options),
                                {.arch = options.arch, .compile = options.compile, .only = options.only}));
  });
  if (result) return *std::move(result);
  return {.interrupted = true, .json = public_form(std::vector<ProblemCheck>()).json};
}

ExportResult export_library(const fs::path& run, const fs::path& out, const ExportOptions& options) {
  return run_job({},
                 [&] {
                   const exports::Bundle bundle = exports::export_run(
                       {run, out, options.name, options.only},
                       installed_environment({.cache_dir = options.cache_dir, .jobs = options.jobs}));
                   return ExportResult{bundle.name, bundle.is_verified(), bundle.notes,
                                       json_text(exports::summary_json(bundle), 2)};
                 })
      .value();
}

}  // namespace tilesmith::api
