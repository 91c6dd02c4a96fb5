#pragma once

#include "search/gpu/stage.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

/// Gives each `ok` trial a Reading for each of `metrics`, all from one session. One that does not pass
/// verification this time fails.
void profile_trials(Stage& stage, const std::vector<Trial*>& trials, const std::vector<std::string>& metrics);

}  // namespace tilesmith
