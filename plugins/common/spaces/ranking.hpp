#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "plugins/common/spaces/sizes.hpp"

namespace tilesmith::plugin {

/// Calls `visit` with every choice of one value from each list. The last list varies fastest.
template <class Visit, class List, class... Lists>
void for_each_combination(const Visit& visit, const List& first, const Lists&... rest) {
  for (const auto& value : first) {
    if constexpr (sizeof...(rest) == 0) {
      visit(value);
    } else {
      for_each_combination([&](const auto&... others) { visit(value, others...); }, rest...);
    }
  }
}

/// The cost model is rough, so a search should start from several kinds of candidate.
struct Variety {
  std::size_t most;
  std::size_t most_of_a_kind = 1;
  double most_slowdown = HUGE_VAL;  ///< Against the first.
  std::size_t leaders = 0;          ///< Among this many first ones, a kind may have one more.
  bool skips_twins = false;
};

template <class Choice>
class Ranking {
 public:
  /// A choice without a `kind` is like no other. Those of one kind and `size` are twins, and take much the
  /// same time.
  void add(Choice choice, double clocks, Sizes kind = {}, std::int64_t size = 0) {
    entries_.push_back({std::move(choice), clocks, std::move(kind), size});
  }

  /// The fastest first, and equals in the order in which they were added.
  std::vector<Choice> best(const Variety& variety) {
    std::ranges::stable_sort(entries_, {}, &Entry::clocks);
    std::vector<Choice> chosen;
    std::map<Sizes, std::size_t> seen;
    std::set<std::pair<Sizes, std::int64_t>> sizes;
    for (const auto& [choice, clocks, kind, size] : entries_) {
      if (chosen.size() == variety.most || clocks > variety.most_slowdown * entries_.front().clocks) break;
      if (variety.skips_twins && !sizes.emplace(kind, size).second) continue;
      const std::size_t allowed = variety.most_of_a_kind + (chosen.size() < variety.leaders ? 1 : 0);
      if (kind.empty() || ++seen[kind] <= allowed) chosen.push_back(choice);
    }
    return chosen;
  }

 private:
  struct Entry {
    Choice choice;
    double clocks;
    Sizes kind;
    std::int64_t size;
  };
  std::vector<Entry> entries_;
};

}  // namespace tilesmith::plugin
