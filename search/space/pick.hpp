#pragma once

#include <string>
#include <vector>

#include "search/space/candidate.hpp"

namespace tilesmith {

/// A candidate as a user names it, in part or in whole.
struct Pick {
  std::string family;                                         ///< Empty if it is not given.
  std::vector<std::pair<std::string, std::string>> settings;  ///< Of two for one parameter, the last counts.

  bool empty() const { return family.empty() && settings.empty(); }

  /// Adds "wmma BM=128 T=unsigned int", as Candidate::text writes it. Any part may be left out.
  void add(const std::string& text);
};

/// The candidate that has what `pick` gives. The rest is as near as the family's rules allow to the first of
/// `known` in that family, or else to the family's own suggestion. Throws an InputError if there is none.
Candidate resolve(const Pick& pick, const std::vector<const Description*>& families,
                  const std::vector<Candidate>& known);

}  // namespace tilesmith
