#pragma once

#include "search/jobs/check.hpp"

namespace tilesmith {

std::string check_summary_text(const std::vector<ProblemCheck>& checks);
Json check_summary_json(const std::vector<ProblemCheck>& checks);

}  // namespace tilesmith
