#include "reports/comparison_summary.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/html/page.hpp"
#include "reports/or_null.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

Json curve_points(const std::vector<Comparison>& comparisons) {
  Json points = Json::array();
  for (const Comparison& comparison : comparisons) {
    for (const auto& [axis, curve] :
         {std::pair{"trials", &comparison.by_trials}, {"seconds", &comparison.by_seconds}}) {
      for (const Score& score : *curve) {
        points.push_back({{"space", comparison.space},
                          {"strategy", comparison.strategy},
                          {"optimum_us", comparison.optimum_us},
                          {"axis", axis},
                          {"after", score.after},
                          {"mean", score.mean},
                          {"lower_quartile", score.lower_quartile},
                          {"median", score.median},
                          {"upper_quartile", score.upper_quartile},
                          {"seeds", comparison.seeds}});
      }
    }
  }
  return points;
}

/// `records` are objects with the same keys.
std::string records_as_csv(const Json& records) {
  std::string text;
  for (const Json& record : records) {
    std::vector<std::string> keys, cells;
    for (const auto& [key, value] : record.items()) {
      keys.push_back(key);
      cells.push_back(value.is_string() ? text_cell(value) : fmt::format("{:.7g}", value.get<double>()));
    }
    text += (text.empty() ? csv_line(keys) : "") + csv_line(cells);
  }
  return text;
}

}  // namespace

std::string comparison_text(const std::vector<Comparison>& comparisons) {
  std::vector<std::vector<std::string>> rows{{"Space", "Strategy"}};
  for (const Score& score : comparisons.front().at_evals)
    rows.front().push_back(fmt::format("{:.0f}", score.after));
  rows.front().insert(rows.front().end(), {"Within 2%", "Proposal"});

  std::map<std::string, std::vector<const Comparison*>> by_strategy;
  for (const Comparison& comparison : comparisons) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{comparison.space, comparison.strategy});
    for (const Score& score : comparison.at_evals) row.push_back(fmt::format("{:.4f}", score.mean));
    row.push_back(comparison.trials_to_2_percent ? fmt::format("{:.0f}", *comparison.trials_to_2_percent)
                                                 : "-");
    row.push_back(fmt::format("{:.2f} ms", comparison.proposal_ms.back()));
    by_strategy[comparison.strategy].push_back(&comparison);
  }
  for (const auto& [strategy, own] : by_strategy) {
    if (own.size() == 1) continue;
    rows.push_back({"Mean", strategy});
    for (std::size_t i = 0; i < own.front()->at_evals.size(); ++i) {
      double sum = 0;
      for (const Comparison* comparison : own) sum += comparison->at_evals[i].mean;
      rows.back().push_back(fmt::format("{:.4f}", sum / static_cast<double>(own.size())));
    }
  }
  std::string notes;
  for (const Comparison* comparison : by_strategy.begin()->second) {
    if (comparison->unrecorded > 0)
      notes +=
          fmt::format("note: {} lacks {:.0f} of the config's candidates, so its optimum may not be theirs\n",
                      comparison->space, comparison->unrecorded);
  }
  const std::size_t seeds = comparisons.front().seeds;
  return fmt::format(
      "The optimum's time over the best found after so many trials, and the median trials to come within 2%, "
      "from {}:\n{}{}",
      counted(seeds, "seed"), format_table(rows, "<<" + std::string(rows.front().size() - 2, '>')), notes);
}

Json comparison_json(const std::vector<Comparison>& comparisons) {
  Json results = Json::array();
  for (const Comparison& comparison : comparisons) {
    for (std::size_t i = 0; i < comparison.at_evals.size(); ++i) {
      const Score& score = comparison.at_evals[i];
      results.push_back({{"space", comparison.space},
                         {"strategy", comparison.strategy},
                         {"evals", static_cast<std::int64_t>(score.after)},
                         {"fraction_of_optimum", score.mean},
                         {"standard_error", or_null(score.standard_error)},
                         {"seeds", comparison.seeds},
                         {"proposal_ms", comparison.proposal_ms[i]},
                         {"trials_to_2_percent", or_null(comparison.trials_to_2_percent)}});
    }
  }
  return {{"results", results}};
}

std::string format_curves(const std::vector<Comparison>& comparisons, const std::filesystem::path& file) {
  const Json points = curve_points(comparisons);
  const Json curves{{"curves", points}};
  const std::string extension = extension_of(file);
  if (extension == ".html") return format_page(curves);
  return extension == ".json" ? json_text(curves) + "\n" : records_as_csv(points);
}

}  // namespace tilesmith
