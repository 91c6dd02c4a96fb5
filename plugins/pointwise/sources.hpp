#pragma once

// The host's side of source.cuh.

#include "plugins/pointwise/problem.hpp"

namespace tilesmith::plugin::pointwise {

/// Drops the axes of size 1, and merges neighbours that every input runs through evenly.
Layout with_merged_axes(Layout layout);

/// The macro SOURCES: the type that reads each variable.
std::string source_types(const Layout& layout);

/// The inputs' pointers as one argument, so that the kernels have one signature.
Argument sources_argument(const Problem& p);

/// A family with 32-bit indices, packets, and one launch of `blocks` of `threads` that may overlap.
Family fast_family(const Problem& p, const std::string& name);

/// Of an input that is read along one axis, and scattered along the last.
struct Crossing {
  std::size_t axis;
  std::int64_t element_bytes;
};
/// That of the first such input.
std::optional<Crossing> crossing_of(const Layout& layout);

}  // namespace tilesmith::plugin::pointwise
