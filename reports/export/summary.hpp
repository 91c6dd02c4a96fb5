#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

Json summary_json(const Bundle& bundle);
std::string summary_text(const Bundle& bundle);

}  // namespace tilesmith::exports
