#pragma once

#include "core/support/json.hpp"
#include "search/jobs/compare.hpp"

namespace tilesmith {

std::string comparison_text(const std::vector<StrategyScore>& scores);
Json comparison_json(const std::vector<StrategyScore>& scores);

}  // namespace tilesmith
