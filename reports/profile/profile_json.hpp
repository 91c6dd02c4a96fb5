#pragma once

#include "search/jobs/profile.hpp"

namespace tilesmith {

/// As docs/profiling.md gives it. The text and the page are both drawn from this.
Json profile_json(const Profiles& profiles);

// The latest profile of each problem of a run lies in its profile.json, from which its page shows it.

inline constexpr const char* kProfilesFile = "profile.json";

/// The run's file, with these in place of those of the same problems. One that failed replaces nothing.
std::string format_kept_profiles(const Profiles& profiles, const std::filesystem::path& run);

/// By a result's name and fingerprint, so that an edited problem loses its profile. Empty if the file is
/// missing or damaged, since `profile` can make it again.
using KeptProfiles = std::map<std::pair<std::string, std::string>, Json>;
KeptProfiles kept_profiles(const std::filesystem::path& run);

}  // namespace tilesmith
