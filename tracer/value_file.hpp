#pragma once

#include <filesystem>
#include <optional>

#include "core/base/json.hpp"
#include "tracer/value_format.hpp"

namespace tilesmith::trace {

/// The .values file beside a process's .trace file, if there is one. Its call paths have their names. Throws
/// an InputError if it is damaged, or of a later format.
std::optional<Json> read_values(const std::filesystem::path& trace_file);

/// Stores the names in the files whose paths begin with `stem`, so that these outlive the program's binaries.
void keep_symbols(const std::string& stem);

}  // namespace tilesmith::trace
