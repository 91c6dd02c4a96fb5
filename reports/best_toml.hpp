#pragma once

#include "core/config/config.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

/// The config with each problem that has a winner pinned to it. Paths are rewritten to work from `folder`.
std::string format_best_toml(const Config& config, const std::vector<Problem>& problems,
                             const std::vector<ProblemResult>& results, const std::filesystem::path& folder);

}  // namespace tilesmith
