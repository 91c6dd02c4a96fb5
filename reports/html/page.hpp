#pragma once

#include <map>
#include <string>

#include "core/support/json.hpp"

namespace tilesmith {

/// One offline HTML file that draws `data`: {"problems": ...} from report_data.hpp, or {"curves": ...}.
std::string format_page(const Json& data);

/// The files of page/.
std::map<std::string, std::string> embedded_page();

}  // namespace tilesmith
