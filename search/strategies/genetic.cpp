#include "search/strategies/built_in.hpp"

#include "search/strategies/by_family.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t kPopulation = 12;
constexpr double kMutationChance = 0.25;

// There are no generations to wait for: the population is whatever is best when a child is wanted.
class Genetic final : public ByFamily {
 public:
  explicit Genetic(const Briefing& briefing) : ByFamily(briefing) {}

 private:
  std::optional<Point> choose_in(std::size_t family) override {
    const Ranking& known = ranking(family);
    if (known.results() < kPopulation || known.successes() < 2) return any_untried(family);
    return first_open(family, [&] {
      const Choices& mother = parent(known);
      Point child{family, cross(mother, parent(known))};
      if (random().unit() < kMutationChance) mutate(child);
      return child;
    });
  }

  /// The better of two.
  const Choices& parent(const Ranking& known) {
    const std::size_t size = std::min(kPopulation, known.successes()), first = random().below(size);
    return known.ranked(std::min(first, random().below(size)));
  }

  Choices cross(Choices mother, const Choices& father) {
    for (std::size_t param = 0; param < mother.size(); ++param) {
      if (random().unit() < 0.5) mother[param] = father[param];
    }
    return mother;
  }
};

}  // namespace

std::unique_ptr<Strategy> make_genetic_strategy(const Briefing& briefing) {
  return std::make_unique<Genetic>(briefing);
}

}  // namespace tilesmith
