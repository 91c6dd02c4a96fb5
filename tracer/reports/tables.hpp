#pragma once

#include <array>
#include <span>

#include "core/base/json.hpp"
#include "tracer/reader.hpp"

namespace tilesmith::trace {

/// A table has a row for each name that events of one kind have.
struct TableSpec {
  const char *key, *title;
  Kind kind;
  const char* amount = nullptr;  ///< The key for the sum of their amounts, if they have any.
};

inline constexpr std::array kTables{
    TableSpec{"kernels", "Kernels", Kind::kernel},
    TableSpec{"calls", "API calls", Kind::call},
    TableSpec{"copies", "Copies", Kind::copy, "bytes"},
    TableSpec{"memsets", "Memsets", Kind::memset, "bytes"},
    TableSpec{"ranges", "NVTX ranges", Kind::range_start},
    TableSpec{"migrations", "Unified-memory migrations", Kind::migration, "bytes"},
    TableSpec{"faults", "Unified-memory faults", Kind::fault, "faults"},
};

/// The key of `library_table`, whose rows have other columns.
inline constexpr const char* kLibraryCalls = "library_calls";

/// Each of kTables and the library calls, over all these processes, with the longest total first.
Json tables_of(std::span<const File> processes);

}  // namespace tilesmith::trace
