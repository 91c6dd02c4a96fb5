#include "search/space/census.hpp"

#include "search/space/random.hpp"
#include "search/space/sieve.hpp"

namespace tilesmith {
namespace {

class CensusTaker {
 public:
  CensusTaker(const Description& description, const Group& group)
      : sieve_(description, group),
        width_(group.params.size()),
        rules_(group.rules.size()),
        most_listed_(most_listed(description)),
        below_(width_ + 1, 1),
        hits_(width_) {
    for (const std::size_t param : group.params) sizes_.push_back(description.params[param].values.size());
    for (std::size_t depth = width_; depth-- > 0;)
      below_[depth] = below_[depth + 1] * static_cast<double>(sizes_[depth]);
  }

  Census take() && {
    Census walked = blank();
    walked.exact = walk(0, walked);
    walked.count = walked.found = static_cast<double>(walked.members.size());
    if (walked.exact) return walked;

    Census sampled = sample();
    const bool is_thin = std::ranges::any_of(hits_, [](std::size_t hits) { return hits < kEnoughHits; });
    if (is_thin) {  // The walk saw one corner only, which is still better than nothing.
      for (std::size_t place = 0; place < sampled.members.size(); ++place)
        walked.members.add(sampled.members[place]);
      sampled.members = walked.members.sorted();
    }
    walked.members = {};  // Sorting needs the room.
    sampled.found = std::max(walked.found, static_cast<double>(sampled.members.sorted().size()));
    sampled.at_least = is_thin || sampled.count < walked.found;
    sampled.count = sampled.at_least ? sampled.found : std::max(sampled.count, sampled.found);
    return sampled;
  }

 private:
  static constexpr std::size_t kMostVisits = 12'000'000, kMostWork = 14'000'000;
  static constexpr std::size_t kMostDrawsAtADepth = 200'000, kEnoughDraws = 800'000, kEnoughHits = 100;

  /// Smaller where there are many levels, so that all of them take the same time.
  std::size_t level_size() const {
    return std::clamp(10 * kSampleSize / width_, kSampleSize / 10, kSampleSize);
  }

  Census blank() const { return {.members = Rows(width_), .removed = std::vector<double>(rules_)}; }

  /// Whether the first `depth` choices pass. They stand for `weight` such beginnings.
  bool passes(std::size_t depth, double weight, Census& census) {
    const auto rule = sieve_.broken_rule(depth);
    if (rule) census.removed[*rule] += weight * below_[depth];
    return !rule;
  }

  /// Depth first. False if it gave up.
  bool walk(std::size_t depth, Census& census) {
    if (++visits_ > kMostVisits || sieve_.work() > kMostWork) return false;
    if (!passes(depth, 1, census)) return true;
    if (depth == width_) {
      census.members.add(sieve_.choices());
      return census.members.size() <= most_listed_;
    }
    for (std::uint32_t choice = 0; choice < sizes_[depth]; ++choice) {
      sieve_.set(depth, choice);
      if (!walk(depth + 1, census)) return false;
    }
    return true;
  }

  /// Breadth first, with a random share of each level. So the chance of a hit is that of passing one level's
  /// rules, and not all rules at once.
  Census sample() {
    Census census = blank();
    double rounds = 0;
    for (; draws_ < kEnoughDraws && census.members.size() < level_size() / 2; ++rounds) {
      Rows level;
      level.add({});
      double weight = 1;
      for (std::size_t depth = 0; depth < width_ && level.size() > 0; ++depth)
        level = descend(level, depth, weight, census);
      for (std::size_t place = 0; place < level.size(); ++place) census.members.add(level[place]);
      census.count += weight * static_cast<double>(level.size());
    }
    census.count /= rounds;
    for (double& removed : census.removed) removed /= rounds;
    census.exact = false;
    return census;
  }

  /// Extends rows of `level` by a value each. Every row stands for `weight` beginnings, before and after.
  Rows descend(const Rows& level, std::size_t depth, double& weight, Census& census) {
    const std::size_t children = level.size() * sizes_[depth];
    std::vector<std::size_t> shuffled(children <= kMostDrawsAtADepth ? children : 0);
    std::iota(shuffled.begin(), shuffled.end(), 0);
    random_.shuffle(shuffled);

    Census tally = blank();
    Rows next(depth + 1);
    std::size_t draws = 0;
    for (; draws < std::min(children, kMostDrawsAtADepth) && next.size() < level_size(); ++draws) {
      const std::size_t child = shuffled.empty() ? random_.below(children) : shuffled[draws];
      const Rows::Row parent = level[child / sizes_[depth]];
      for (std::size_t at = 0; at < depth; ++at) sieve_.set(at, parent[at]);
      sieve_.set(depth, child % sizes_[depth]);
      if (passes(depth + 1, 1, tally)) next.add(Rows::Row(sieve_.choices()).first(depth + 1));
    }
    draws_ += draws;
    weight *= static_cast<double>(children) / static_cast<double>(draws);
    hits_[depth] += weight > 1 ? next.size() : kEnoughHits;
    for (std::size_t rule = 0; rule < rules_; ++rule) census.removed[rule] += weight * tally.removed[rule];
    return next;
  }

  Sieve sieve_;
  std::size_t width_, rules_, most_listed_;
  std::vector<std::size_t> sizes_;
  std::vector<double> below_;      ///< The combinations of the parameters from each depth on.
  std::vector<std::size_t> hits_;  ///< The draws that passed at each depth. A level seen whole has enough.
  Random random_{0};
  std::size_t visits_ = 0, draws_ = 0;
};

}  // namespace

Census take_census(const Description& description, const Group& group) {
  return CensusTaker(description, group).take();
}

}  // namespace tilesmith
