#pragma once

#include "search/jobs/survey.hpp"

namespace tilesmith {

Json plugins_json(const Catalog& catalog);
std::string plugins_text(const Catalog& catalog);

Json machine_json(const MachineSurvey& survey);
std::string machine_text(const MachineSurvey& survey);

}  // namespace tilesmith
