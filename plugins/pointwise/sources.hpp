#pragma once

// The host's side of source.cuh.

#include "plugins/pointwise/problem.hpp"

namespace tilesmith::plugin::pointwise {

/// Drops the axes of size 1, and merges neighbours that every input runs through evenly.
Layout with_merged_axes(Layout layout);

/// "A, B", where an input's items lie A + B * length apart.
std::string item_distances(const Input& input);
/// From the start of its item, or if it counts from the end, from that of the next.
std::int64_t offset_from_item(const Input& input);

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
