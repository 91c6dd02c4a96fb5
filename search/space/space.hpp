#pragma once

#include <compare>

#include "core/config/problem.hpp"
#include "search/space/family_space.hpp"

namespace tilesmith {

struct Point {
  std::size_t family = 0;  ///< A place in Space::families.
  Choices choices;

  auto operator<=>(const Point&) const = default;
};

/// The candidates of a problem: those of each searched family.
class Space {
 public:
  /// A problem without any is an InputError that says which rules removed them.
  explicit Space(const Problem& problem);

  const std::vector<FamilySpace>& families() const { return families_; }

  /// The listed points, family after family.
  std::size_t size() const;
  Point at(std::size_t place) const;

  /// More than `size` if a family is sampled.
  double count() const;

  /// For a point that was made up rather than listed: false also if a rule cannot be computed there.
  bool admits(const Point& point) const;

  Candidate candidate(const Point& point) const;
  std::optional<Point> locate(const Candidate& candidate) const;

  /// Shrinks the space to those of `candidates` that are in it.
  void restrict_to(const std::vector<Candidate>& candidates);

  /// How many candidates that has removed.
  double left_out() const { return left_out_; }

  /// Values for the parameters that the problem's reference leaves open.
  Assignment reference_values() const { return reference_values_; }

 private:
  std::vector<FamilySpace> families_;
  Assignment reference_values_;
  double left_out_ = 0;
};

}  // namespace tilesmith
