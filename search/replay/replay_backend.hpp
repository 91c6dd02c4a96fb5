#pragma once

#include <filesystem>

#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Answers from a recording. Spaces shrink to the recorded points, so nothing is ever made up.
std::unique_ptr<Backend> make_replay_backend(const std::filesystem::path& file,
                                             const SearchSettings& settings);

}  // namespace tilesmith
