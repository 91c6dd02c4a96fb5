#include "search/strategies/strategy.hpp"

#include <fmt/format.h>

#include "core/support/text.hpp"
#include "search/strategies/guided.hpp"
#include "search/strategies/model.hpp"
#include "search/strategies/sweep.hpp"

namespace tilesmith {
namespace {

using StrategyFactory = std::unique_ptr<Strategy> (*)(const Space&, std::uint64_t seed);

const std::vector<std::pair<std::string, StrategyFactory>>& strategy_table() {
  static const std::vector<std::pair<std::string, StrategyFactory>> table{
      {"auto", make_guided_strategy},
      {"exhaustive", make_exhaustive_strategy},
      {"model", make_model_strategy},
      {"random", make_random_strategy},
  };
  return table;
}

}  // namespace

std::vector<std::string> strategy_names() {
  std::vector<std::string> names;
  for (const auto& [name, factory] : strategy_table()) names.push_back(name);
  return names;
}

std::unique_ptr<Strategy> make_strategy(const std::string& name, const Space& space, std::uint64_t seed) {
  for (const auto& [known, factory] : strategy_table()) {
    if (known == name) return factory(space, seed);
  }
  throw InputError(fmt::format("unknown strategy '{}'; {}", name, suggestion(name, strategy_names())));
}

}  // namespace tilesmith
