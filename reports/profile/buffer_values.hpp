#pragma once

#include "search/jobs/profile.hpp"

namespace tilesmith {

/// The `values` of a candidate's profile: its `buffers` with their patterns, and a `verdict` on narrower
/// types.
Json buffer_values_json(const std::vector<BufferValues>& buffers);

std::string buffer_values_text(const Json& values);

}  // namespace tilesmith
