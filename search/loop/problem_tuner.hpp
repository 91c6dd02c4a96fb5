#pragma once

#include "search/loop/problem_search.hpp"

namespace tilesmith {

/// How a note begins that holds one of the compiler's warnings.
inline constexpr const char* kWarningNote = "the compiler warns of the winner: ";

/// Covers all that a problem's result depends on, apart from which trials were made.
std::string fingerprint(const Problem& problem, const SearchSettings& settings, const Source& source);

/// Runs the search, holds the finals and stores the result.
ProblemResult tune_problem(ProblemSearch& search);

/// Stores a result that has no winner, and measures nothing.
ProblemResult refuse_problem(ProblemSearch& search, const std::string& why);

}  // namespace tilesmith
