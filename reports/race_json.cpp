#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/base/host_name.hpp"
#include "core/base/statistics.hpp"
#include "core/base/text.hpp"
#include "reports/run_files.hpp"

namespace tilesmith {
namespace {

using Laps = std::vector<double>;

double mean_of_laps(const Laps& laps) {
  return std::reduce(laps.begin(), laps.end()) / static_cast<double>(laps.size());
}

double stddev_of_laps(const Laps& laps) {
  const double mean = mean_of_laps(laps);
  double squares = 0;
  for (const double lap : laps) squares += (lap - mean) * (lap - mean);
  return std::sqrt(squares / static_cast<double>(laps.size() - 1));
}

struct LapStatistic {
  const char *name, *unit;
  double (*of)(const Laps&);
};

constexpr std::array<LapStatistic, 4> kLapStatistics{
    {{"mean", "time", mean_of_laps},
     {"median", "time", median},
     {"stddev", "time", stddev_of_laps},
     {"cv", "percentage", [](const Laps& laps) { return stddev_of_laps(laps) / mean_of_laps(laps); }}}};

/// Adds a row for each lap of a winner or a baseline, and one for each statistic of them.
void add_benchmark(const ProblemResult& result, const Placing& placing, const std::string& entrant,
                   Json& rows) {
  const Laps& laps = placing.samples_us;
  std::map<std::string, Laps> columns{{"real_time", laps}, {"cpu_time", Laps(laps.size())}};
  for (const auto& [metric, reading] : placing.metrics) {
    if (reading.value && metric != kTimeMetric) columns.try_emplace(metric, laps.size(), *reading.value);
  }
  if (result.flops > 0) {
    Laps& tflops = columns["tflops"] = laps;
    for (double& lap : tflops) lap = result.flops / lap * 1e-6;
  }
  // The parameters go in the label. In the name, they would keep two runs from pairing up.
  const std::string name = fmt::format("{}/{}/iterations:1/manual_time", result.name, entrant);
  const Json common{{"name", name},
                    {"family_index", rows.empty() ? 0 : rows.back()["family_index"].get<int>() + 1},
                    {"per_family_instance_index", 0},
                    {"run_name", name},
                    {"repetitions", laps.size()},
                    {"threads", 1},
                    {"time_unit", "us"},
                    {"label", (result.replayed ? "replayed: " : "") + placing.name + " " + placing.label}};
  const auto add_row = [&](const Json& own, const auto& value_of_column) {
    Json& row = rows.emplace_back(common);
    row.update(own);
    for (const auto& [key, column] : columns) {
      if (const double value = value_of_column(column); std::isfinite(value)) row.emplace(key, value);
    }
    row.emplace("cpu_time", 0.0);  // Every row needs one, and 0 has no coefficient of variation.
  };
  for (std::size_t lap = 0; lap < laps.size(); ++lap) {
    add_row({{"run_type", "iteration"}, {"repetition_index", lap}, {"iterations", 1}},
            [lap](const Laps& column) { return column[lap]; });
  }
  if (laps.size() < 2) return;
  for (const LapStatistic& statistic : kLapStatistics) {
    add_row({{"name", name + "_" + statistic.name},
             {"run_type", "aggregate"},
             {"aggregate_name", statistic.name},
             {"aggregate_unit", statistic.unit},
             {"iterations", laps.size()}},
            statistic.of);
  }
}

}  // namespace

std::string format_benchmark_json(const Store& store, const std::vector<ProblemResult>& results) {
  Json context{{"date", fmt::format("{:%FT%T}+00:00", fmt::gmtime(std::time(nullptr)))},
               {"host_name", host_name()},
               {"executable", "tilesmith"},
               {"compiler", results.front().compiler},
               {"gpu", results.front().device.name},
               {"replayed", results.front().replayed ? "true" : "false"}};
  Json rows = Json::array();
  std::map<std::string, std::string> failures;
  for (const ProblemResult& result : results) {
    for (const Trial& trial : store.current_trials(result.name)) {
      if (trial.status == Status::ok) continue;
      failures.emplace(fmt::format("{}: {}: {}", name_of(trial.status), result.name, trial.candidate.text()),
                       printable(trial.message));
    }
    if (result.finalists.empty()) continue;
    add_benchmark(result, result.finalists.front(), "tilesmith", rows);
    for (const Placing& baseline : result.baselines) add_benchmark(result, baseline, baseline.name, rows);
  }
  // Appended, as an ordered object would look through all of its keys for each.
  for (const auto& [key, message] : failures) context.get_ref<Json::object_t&>().emplace_back(key, message);
  return json_text({{"context", std::move(context)}, {"benchmarks", std::move(rows)}}, 2) + "\n";
}

}  // namespace tilesmith
