#pragma once

#include <filesystem>

#include "core/config/problem.hpp"

namespace tilesmith {

/// Finds the .npy files that the `args` of a `[[kernel]]` name, checks them against their buffers, and enters
/// them in its description. Paths are relative to `folder`.
void attach_array_files(const Field& table, const std::filesystem::path& folder, Problem& problem);

/// The same for the `files` of a `[[layer]]`: a table of arrays by input buffer, or a list of such tables.
void attach_layer_files(const Field& files, const std::filesystem::path& folder, Problem& problem);

}  // namespace tilesmith
