#pragma once

#include <span>

#include "core/base/json.hpp"
#include "tracer/reader.hpp"

namespace tilesmith::trace {

/// A row for each function of cuBLAS, cuBLASLt and cuDNN with each set of arguments, over all these
/// processes. The one whose work took the GPU longest is the first.
Json library_table(std::span<const File> processes);

/// The sizes and types in the note of a library call. Empty if that is damaged.
Json call_arguments(const std::string& note);

}  // namespace tilesmith::trace
