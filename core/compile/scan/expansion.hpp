#pragma once

#include <map>
#include <set>
#include <string>

namespace tilesmith::scan {

/// For each macro, the text that follows its name in each of its definitions.
using Definitions = std::map<std::string, std::set<std::string>>;

/// Each header name, with its quotes or brackets, that `text` can expand to. Which definition of a macro
/// holds is not worked out, so each one is tried. An empty name among others stands for what is no name.
std::set<std::string> header_names(const std::string& text, const Definitions& definitions);

}  // namespace tilesmith::scan
