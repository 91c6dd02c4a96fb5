#pragma once

#include "search/jobs/survey.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith {

Json plugins_json(const Catalog& catalog, const StrategyRegistry& strategies);
std::string plugins_text(const Catalog& catalog, const StrategyRegistry& strategies);

/// One message for each file that could not be loaded.
std::vector<std::string> plugin_faults(const Catalog& catalog, const StrategyRegistry& strategies);

Json machine_json(const MachineSurvey& survey);
std::string machine_text(const MachineSurvey& survey);

/// Takes what `cache --json` prints.
std::string cache_text(const Json& summary);

}  // namespace tilesmith
