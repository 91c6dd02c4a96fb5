#pragma once

#include "core/config/config.hpp"

namespace tilesmith {

/// Turns a budget that is a share of the candidates into `max_trials`, which takes counting them.
void apply_trial_share(Config& config);

}  // namespace tilesmith
