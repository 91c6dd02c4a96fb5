#pragma once

#include "search/jobs/profile.hpp"
#include "search/jobs/tune.hpp"

namespace tilesmith {

/// Writes best.toml, benchmark.json and recording.t4.json for all of the config's problems that have a
/// result, from this run or an earlier one.
void write_run_files(const Config& config, const TuneJob& job, const std::filesystem::path& folder);

/// Keeps these profiles of a run's problems there, and shows them in its report.html.
void add_profiles_to_run(const Profiles& profiles, const std::filesystem::path& folder);

}  // namespace tilesmith
