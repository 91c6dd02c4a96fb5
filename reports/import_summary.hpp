#pragma once

#include <string>

#include "core/base/json.hpp"

namespace tilesmith {

/// What `import_model` gives, for a terminal. Unless `all` are asked for, nodes that are left alone for the
/// same reason share a line.
std::string import_summary_text(const Json& summary, bool all);

/// What `import_network` gives, for a terminal.
std::string network_summary_text(const Json& summary);

}  // namespace tilesmith
