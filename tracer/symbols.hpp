#pragma once

#include "tracer/value_format.hpp"

namespace tilesmith::trace {

/// Names the native frames, with one for each inlined call. Those of the driver and the tracer are dropped.
void resolve_symbols(std::vector<CallPath>& paths);

/// For each of these native frames, one for each call that is inlined there and then one for its function.
std::vector<CallPath> named_frames(const std::vector<Frame>& frames);

/// The address that a program or library gives a variable, or 0 if it has none of this name.
std::uint64_t variable_address(const std::string& file, std::string_view name);

}  // namespace tilesmith::trace
