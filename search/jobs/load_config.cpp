#include "search/jobs/load_config.hpp"

#include <algorithm>
#include <cmath>

#include "core/worker/remote_device.hpp"
#include "search/space/space.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith {
namespace {

/// Turns a budget that is a share of the candidates into `max_trials`, which takes counting them.
void apply_trial_share(Config& config) {
  const std::optional<double> share = config.trial_share();
  if (!share) return;
  const std::vector<Problem> problems = config.problems(Catalog({}), typical_device());
  const double trials = std::clamp(std::round(*share * Space(problems.front()).count()), 1.0, 1e18);
  config.settings.max_trials =
      std::min(static_cast<std::int64_t>(trials), config.settings.max_trials.value_or(INT64_MAX));
}

}  // namespace

Config load_config(const std::filesystem::path& file, const Environment& environment, const Json* root) {
  return Config(file, StrategyRegistry(environment.plugin_dirs).names(), root);
}

Config load_tuning_config(const std::filesystem::path& file, const Environment& environment,
                          const SearchOverrides& overrides, const Json* root) {
  const auto& [strategy, budget_s, max_trials, seed, no_baselines, no_counters, fresh] = overrides;
  if (budget_s && !(*budget_s > 0 && std::isfinite(*budget_s)))
    throw InputError("budget: expected a finite, positive duration");
  if (max_trials && *max_trials < 1) throw InputError("max_trials: expected at least 1");
  if (seed && *seed < 0) throw InputError("seed: expected at least 0");

  const StrategyRegistry strategies(environment.plugin_dirs);
  Config config(file, strategies.names(), root);
  apply_trial_share(config);
  if (strategy) config.settings.strategy = strategies.listed_name(*strategy);
  if (budget_s) config.settings.budget_s = budget_s;
  if (max_trials) config.settings.max_trials = max_trials;
  if (seed) config.settings.seed = *seed;
  if (no_baselines) config.settings.baselines = false;
  if (no_counters) config.settings.counters = false;
  if (fresh) config.settings.fresh = true;
  return config;
}

DeviceInfo expected_device(const Environment& environment) try {
  const std::vector<DeviceInfo> gpus = RemoteDevice(environment.worker, 0).list();
  const std::size_t ordinal = environment.devices.empty() ? environment.device : environment.devices.front();
  return ordinal < gpus.size() ? gpus[ordinal] : typical_device();
} catch (const Error&) {
  return typical_device();
}

}  // namespace tilesmith
