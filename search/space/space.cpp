#include "search/space/space.hpp"

#include <fmt/format.h>

namespace tilesmith {

Space::Space(const Problem& problem) {
  for (const std::size_t place : problem.searched) families_.emplace_back(problem.families[place]);
  if (size() == 0) {
    const bool saw_all = std::ranges::none_of(families_, &FamilySpace::at_least);
    std::string message =
        problem.where + (saw_all ? ": no candidate meets the rules; widen the parameters or relax a rule"
                                 : ": no candidate was found, but only part of the space was seen; narrow "
                                   "the values or relax a rule");
    for (const FamilySpace& family : families_) {
      for (const auto& [rule, removed] : family.effects()) {
        if (removed == 0 || family.at_least()) continue;
        message += fmt::format("\n  {}: {} removes {:.0f}{}", family.description().name, rule->formula.text(),
                               removed, rule->why.empty() ? "" : " (" + rule->why + ")");
      }
    }
    throw InputError(message);
  }
  const Description& first = problem.families.front();
  const bool listed = problem.searched.front() == 0 && families_.front().size() > 0;
  reference_values_ = first.reference_values(listed ? candidate(at(0)).values : first.first_values());
}

std::size_t Space::size() const {
  std::size_t total = 0;
  for (const FamilySpace& family : families_) total += family.size();
  return total;
}

double Space::count() const {
  double total = 0;
  for (const FamilySpace& family : families_) total += family.count();
  return total;
}

Point Space::at(std::size_t place) const {
  std::size_t family = 0;
  while (place >= families_.at(family).size()) place -= families_[family++].size();
  return {family, families_[family].at(place)};
}

bool Space::admits(const Point& point) const {
  try {
    return families_[point.family].contains(point.choices);
  } catch (const InputError&) {
    return false;
  }
}

Candidate Space::candidate(const Point& point) const {
  const FamilySpace& family = families_[point.family];
  return make_candidate(family.description(), family.values(point.choices));
}

std::optional<Point> Space::locate(const Candidate& candidate) const {
  for (std::size_t family = 0; family < families_.size(); ++family) {
    if (families_[family].description().name != candidate.family) continue;
    if (auto choices = families_[family].locate(candidate)) return Point{family, *std::move(choices)};
  }
  return std::nullopt;
}

void Space::restrict_to(const std::vector<Candidate>& candidates) {
  std::vector<std::vector<Choices>> members(families_.size());
  for (const Candidate& candidate : candidates) {
    if (auto point = locate(candidate)) members[point->family].push_back(std::move(point->choices));
  }
  const double before = count();
  for (std::size_t family = 0; family < families_.size(); ++family)
    families_[family].restrict_to(members[family]);
  left_out_ += std::max(0.0, before - count());  // The first count may be an estimate.
}

}  // namespace tilesmith
