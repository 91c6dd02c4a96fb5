#pragma once

#include "reports/init_config.hpp"

namespace tilesmith::init {

/// `config` is the text that was written to `out`.
Json summary_json(const Sketch& sketch, const std::string& config, const std::filesystem::path& out);
std::string summary_text(const Json& summary);

}  // namespace tilesmith::init
