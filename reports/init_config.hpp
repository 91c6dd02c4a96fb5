#pragma once

#include "search/init/sketch.hpp"

namespace tilesmith::init {

/// The text of a first config for the kernel, with paths from `folder`. Comments mark what is a guess, and
/// what is left to fill in. It never has a `reference`, so no guess can lead to a verified result.
std::string draft_config(const Sketch& sketch, const InitOptions& options,
                         const std::filesystem::path& folder);

inline constexpr const char* kGuessMark = "# GUESS";
inline constexpr const char* kBlankMark = "# FILL IN";

}  // namespace tilesmith::init
