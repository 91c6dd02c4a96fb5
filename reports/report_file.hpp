#pragma once

#include <filesystem>
#include <string>

namespace tilesmith {

/// Throws an InputError if `out` has no folder, or is a run's store or a trace. Call it before long work too.
void require_report_file(const std::filesystem::path& out);

void write_report(const std::string& text, const std::filesystem::path& out);

}  // namespace tilesmith
