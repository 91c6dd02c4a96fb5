#pragma once

#include <filesystem>

#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Answers from a recording. Spaces shrink to the recorded points, so nothing is ever made up.
/// If it is `paced`, each trial takes as long as its recorded compile and samples did.
std::unique_ptr<Backend> make_replay_backend(const std::filesystem::path& file,
                                             const SearchSettings& settings, bool paced = false);

}  // namespace tilesmith
