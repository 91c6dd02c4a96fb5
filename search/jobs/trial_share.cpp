#include "search/jobs/trial_share.hpp"

#include <cmath>

#include "search/space/space.hpp"

namespace tilesmith {

void apply_trial_share(Config& config) {
  const std::optional<double> share = config.trial_share();
  if (!share) return;
  const std::vector<Problem> problems = config.problems(Catalog({}), typical_device());
  const double trials = std::clamp(std::round(*share * Space(problems.front()).count()), 1.0, 1e18);
  config.settings.max_trials =
      std::min(static_cast<std::int64_t>(trials), config.settings.max_trials.value_or(INT64_MAX));
}

}  // namespace tilesmith
