#pragma once

#include "search/jobs/profile.hpp"

namespace tilesmith {

/// Something that the counters show, in plain words.
struct Finding {
  std::string what;
  std::string next;   ///< What to try. Empty if there is nothing to be done.
  std::string where;  ///< "file:line", if it has a place.
};

/// What holds a candidate back, the weightiest first.
std::vector<Finding> diagnose(const CandidateProfile& profile, const ProblemProfile& problem,
                              const DeviceInfo& device);

/// Which of two is faster, and what sets them apart.
std::string contrast(const CandidateProfile& first, const CandidateProfile& second);

/// Whether these can be stored in a narrower floating type. Only a file says what an input really holds.
std::string verdict_on(const std::vector<BufferValues>& buffers);

/// The few lines that waste most lanes, sectors or wavefronts of shared memory.
std::vector<Finding> diagnose_lines(const std::vector<SourceLine>& lines);

/// The share of a warp's 32 lanes that these threads fill.
double lane_use(std::uint64_t threads, std::uint64_t warps);

}  // namespace tilesmith
