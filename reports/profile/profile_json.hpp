#pragma once

#include "search/jobs/profile.hpp"

namespace tilesmith {

/// As docs/profiling.md gives it. The text and the page are both drawn from this.
Json profile_json(const Profiles& profiles);

}  // namespace tilesmith
