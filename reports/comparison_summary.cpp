#include "reports/comparison_summary.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "reports/text_table.hpp"

namespace tilesmith {

std::string comparison_text(const std::vector<StrategyScore>& scores) {
  std::vector<std::vector<std::string>> rows{{"Space", "Strategy"}};
  std::map<std::string, std::map<std::size_t, std::vector<double>>> by_strategy;
  for (const StrategyScore& score : scores) {
    if (score.evals == scores.front().evals) rows.push_back({score.space, score.strategy});
    if (rows.size() == 2) rows.front().push_back(std::to_string(score.evals));
    rows.back().push_back(fmt::format("{:.4f}", score.fraction_of_optimum));
    by_strategy[score.strategy][score.evals].push_back(score.fraction_of_optimum);
  }
  for (const auto& [strategy, by_evals] : by_strategy) {
    if (by_evals.begin()->second.size() == 1) continue;
    rows.push_back({"Mean", strategy});
    for (const auto& [evals, fractions] : by_evals) {
      const double sum = std::accumulate(fractions.begin(), fractions.end(), 0.0);
      rows.back().push_back(fmt::format("{:.4f}", sum / static_cast<double>(fractions.size())));
    }
  }
  return "The optimum's time over the best found, after so many trials:\n" +
         format_table(rows, "<<" + std::string(rows.front().size() - 2, '>'));
}

Json comparison_json(const std::vector<StrategyScore>& scores) {
  Json results = Json::array();
  for (const StrategyScore& score : scores) {
    results.push_back({{"space", score.space},
                       {"strategy", score.strategy},
                       {"evals", score.evals},
                       {"fraction_of_optimum", score.fraction_of_optimum},
                       {"standard_error", score.standard_error ? Json(*score.standard_error) : Json()}});
  }
  return {{"results", results}};
}

}  // namespace tilesmith
