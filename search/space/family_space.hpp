#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "search/space/candidate.hpp"

namespace tilesmith {

/// For each parameter, the place of its value in the parameter's list.
using Choices = std::vector<std::uint32_t>;

struct RuleEffect {
  const Rule* rule;
  double removed = 0;  ///< Combinations that no rule checked before it had removed.
};

/// The combinations of one family's parameters that meet its rules.
class FamilySpace {
 public:
  /// Lists them all, or a fixed sample if that would take too long.
  explicit FamilySpace(const Description& description);

  const Description& description() const { return *description_; }

  /// The listed combinations, in ascending order.
  std::size_t size() const { return size_; }
  Choices at(std::size_t place) const;

  /// If true, `count` and `effects` are estimates, and `contains` accepts more than is listed.
  bool sampled() const { return sampled_; }
  double count() const { return count_; }
  double combinations() const;
  const std::vector<RuleEffect>& effects() const { return effects_; }

  bool contains(const Choices& choices) const;
  Assignment values(const Choices& choices) const;

  /// Nothing unless the candidate is in this space.
  std::optional<Choices> locate(const Candidate& candidate) const;

  /// Shrinks the space to `members`, which must be in it.
  void restrict_to(std::vector<Choices> members);

 private:
  class Lister;

  void sample();
  void keep(std::vector<Choices> members);
  std::optional<std::size_t> broken_rule(const Choices& choices) const;

  const Description* description_;
  std::vector<RuleEffect> effects_;
  std::vector<std::uint32_t> rows_;
  std::size_t size_ = 0;
  double count_ = 0;
  bool sampled_ = false;
};

}  // namespace tilesmith
