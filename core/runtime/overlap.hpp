#pragma once

#include "driver.hpp"
#include "number.hpp"

namespace tilesmith_export {

/// Device memory whose address and size are multiples of 16.
struct Extent {
  Address start;
  std::uint64_t bytes;
};

/// Memory that a call uses. A size that is no count of bytes reaches to the end of the address space.
struct Span {
  Span(Address start, Number bytes, bool is_written)
      : start(start),
        bytes(bytes.is_within(0, INT64_MAX) ? bytes.integer() : INT64_MAX),
        is_written(is_written) {}

  bool clashes_with(const Span& other) const {
    return (is_written || other.is_written) && bytes > 0 && other.bytes > 0 &&
           (start - other.start < other.bytes || other.start - start < bytes);
  }

  Address start;
  std::uint64_t bytes;
  bool is_written;
};

}  // namespace tilesmith_export
