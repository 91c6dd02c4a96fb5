#pragma once

#include <tilesmith/tilesmith.hpp>

#include "search/jobs/check.hpp"
#include "search/jobs/tune.hpp"

// The public forms of what the jobs give.

namespace tilesmith::api {

Progress public_form(const tilesmith::Progress& progress);
TuneResult public_form(const RunResult& run);
CheckResult public_form(const std::vector<ProblemCheck>& checks);

}  // namespace tilesmith::api
