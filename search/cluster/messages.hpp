#pragma once

#include <exception>

#include "search/loop/evaluator.hpp"

// What the process that searches and the members of its team tell each other.

namespace tilesmith {

struct Order {
  /// A member answers `submit` with a trial unless it is abandoned. After `close`, it gets no more orders for
  /// that problem. It answers the others with `done`.
  enum class Kind { set_up, expect_finals, submit, abandon, race, close, dismiss };

  Kind kind = Kind::dismiss;
  std::string problem;
  Candidate candidate;
  std::optional<double> give_up_us;
  std::vector<Trial> finalists;
};
TILESMITH_DECLARE_JSON(Order);

/// What a member says of itself before any work.
struct Introduction {
  std::string host;
  std::optional<int> device;
  std::string identity;  ///< Its Backend's.
  std::string work;      ///< A digest of the problems as it read them.
  std::size_t look_ahead = 0;
};
TILESMITH_DECLARE_JSON(Introduction);

struct Report {
  enum class Kind { introduction, trial, done, failed, bad_input, interrupted, leaving };

  Kind kind = Kind::done;
  std::optional<Introduction> introduction;
  std::optional<Trial> trial;
  std::string message;
  std::string problem;
  std::optional<Finals> finals;
  std::vector<Trial> finalists;  ///< As the race has left them.
  std::size_t member = 0;        ///< Set by the receiver.
};
TILESMITH_DECLARE_JSON(Report);

Report report_of(const std::exception& error);

}  // namespace tilesmith
