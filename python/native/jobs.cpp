// The jobs of the C++ API. A reply is what the command prints with --json.
#include "api/job.hpp"
#include "core/config/settings.hpp"
#include "python/native/requests.hpp"

namespace tilesmith::python {
namespace {

template <class Options>
Options common_options(const Request& request) {
  Options options;
  request.read("only", options.only);
  request.read("cache_dir", options.cache_dir);
  request.read("jobs", options.jobs);
  return options;
}

template <class Options>
Options config_options(const Request& request) {
  auto options = common_options<Options>(request);
  request.read("plugin_dirs", options.plugin_dirs);
  request.read("batch", options.model.batches);
  request.read("dims", options.model.dims);
  request.read("length", options.model.lengths);
  request.read("max_length", options.model.max_length);
  request.read("cache", options.model.cache);
  request.read("dtype", options.model.dtype);
  request.read("layout", options.model.layout);
  options.stop = request.stop;
  return options;
}

/// Null for a config in a file.
const Json* root_of(const Request& request) {
  return request.fields.contains("root") ? &request.fields["root"] : nullptr;
}

}  // namespace

api::TuneOptions tune_options(const Request& request) {
  auto options = config_options<api::TuneOptions>(request);
  std::optional<std::string> budget;
  request.read("budget", budget);
  if (budget) options.budget.emplace(parse_duration(*budget));
  request.read("strategy", options.strategy);
  request.read("max_trials", options.max_trials);
  request.read("seed", options.seed);
  request.read("replay", options.replay);
  request.read("device", options.device);
  request.read("devices", options.devices);
  request.read("warm_start", options.warm_start);
  request.read("no_baselines", options.no_baselines);
  request.read("no_counters", options.no_counters);
  request.read("fresh", options.fresh);
  request.read("winners_dir", options.winners_dir);
  options.on_progress = request.on_progress;
  return options;
}

Json tune(const Request& request) {
  return Json::parse(
      api::tune_config(request.path("config"), root_of(request), request.path("out"), tune_options(request))
          .json);
}

Json check(const Request& request) {
  auto options = config_options<api::CheckOptions>(request);
  request.read("arch", options.arch);
  request.read("compile", options.compile);
  const api::CheckResult result = api::check_config(request.path("config"), root_of(request), options);
  Json errors = Json::object();
  for (const api::CheckedProblem& problem : result.problems) {
    if (!problem.errors.empty()) errors[problem.name] = problem.errors;
  }
  return {{"summary", Json::parse(result.json)}, {"errors", errors}};
}

Json export_library(const Request& request) {
  auto options = common_options<api::ExportOptions>(request);
  request.read("name", options.name);
  return Json::parse(api::export_library(request.path("run"), request.path("out"), options).json);
}

}  // namespace tilesmith::python
