#pragma once

#include <filesystem>

#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// What an earlier run found for a problem. It is a hint until it has been verified and timed again.
struct Recollection {
  std::vector<Candidate> candidates;  ///< The winner first.
  double time_us = 0;
  /// The search behind it, with that of the runs that it built on. Zero if the kernels or their space have
  /// changed since.
  double trials = 0, search_s = 0;
};
TILESMITH_DECLARE_JSON(Recollection);

/// The winners of earlier runs, by problem, objective and GPU model. Many users and processes may share the
/// folder. It can only speed things up: a damaged entry is a miss, and a folder that cannot be written is
/// left alone. An empty path turns it off.
class Winners {
 public:
  Winners(std::filesystem::path folder, const SearchSettings& settings, const Source& source)
      : folder_(std::move(folder)), settings_(settings), source_(source) {}

  /// Empty if nothing is known, or the settings ask for a fresh start.
  Recollection recall(const Problem& problem) const;

  /// Of this and an earlier entry, the faster stays, unless this `supersedes` it by having raced against it.
  void remember(const Problem& problem, Recollection found, bool supersedes) const;

 private:
  std::filesystem::path path_of(const Problem& problem) const;

  std::filesystem::path folder_;
  const SearchSettings& settings_;
  const Source& source_;
};

}  // namespace tilesmith
