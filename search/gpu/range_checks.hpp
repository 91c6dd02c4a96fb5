#pragma once

#include "search/gpu/stage.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

struct RangeFindings {
  std::map<const Placing*, CandidateFault> faults;  ///< Each message begins with the occasion.
  std::vector<std::string> notes;
};

/// Verifies candidates at the least alignment and at the edge sizes that they claim to serve, and enters in
/// each placing what it was shown to serve. `portable` is null, or one of `placings` that takes
/// `portable_us`.
RangeFindings check_ranges(Stage& stage, const std::vector<Placing*>& placings, const Placing* portable,
                           double portable_us);

}  // namespace tilesmith
