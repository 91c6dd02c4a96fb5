#include "core/config/settings.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/gpu/counters/metrics.hpp"
#include "core/kernel/reading/document.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

std::optional<double> seconds_in_unit(const std::string& unit) {
  static const std::map<std::string, double> units{
      {"ms", 1e-3},    {"s", 1},    {"sec", 1},   {"secs", 1},    {"second", 1},
      {"seconds", 1},  {"m", 60},   {"min", 60},  {"mins", 60},   {"minute", 60},
      {"minutes", 60}, {"h", 3600}, {"hr", 3600}, {"hour", 3600}, {"hours", 3600}};
  const auto found = units.find(unit);
  return found != units.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<double> read_duration(const Field& table, const std::string& key) {
  const auto field = table.find(key);
  if (!field) return std::nullopt;
  const std::string text = field->is_string() ? field->as_string() : fmt::format("{}", field->as_number());
  return field->blame([&] { return parse_duration(text); });
}

/// Adds a metric to `metrics`, unless it is there.
void add_metric(const Field& field, const std::string& name, std::vector<std::string>& metrics) {
  if (!is_raw_counter(name) && !contains(metric_names(), name))
    field.fail(fmt::format("unknown metric '{}'; {}", name, suggestion(name, metric_names())));
  add_once(metrics, name);
}

/// Binds an expression over metrics, and adds those that it uses to `metrics`.
Formula metric_formula(const Field& field, const Expression& expression, std::vector<std::string>& metrics) {
  if (expression.names().empty()) field.fail("this uses no metric; " + suggestion("", metric_names()));
  for (const std::string& name : expression.names()) add_metric(field, name, metrics);
  Scope scope;
  for (const std::string& name : metrics) scope.define_variable(name);
  return {field, expression, scope};
}

void read_objectives(const Field& table, SearchSettings& settings) {
  for (const Field& member : table.members()) {
    if (member.key() != "minimize" && member.key() != "maximize") continue;
    for (const Field& field : member.items()) {
      settings.goals.push_back(
          {metric_formula(field, field.as_expression(), settings.metrics), member.key() == "maximize"});
    }
  }
  if (settings.goals.empty()) {
    settings.goals.push_back(
        {metric_formula(table, Expression::parse(kTimeMetric), settings.metrics), false});
  }
  for (const Field& field : table.items_of("require")) {
    settings.require.push_back(metric_formula(field, field.as_expression(), settings.metrics));
  }
}

}  // namespace

double parse_duration(const std::string& text) {
  const auto refuse = [&text] {
    return InputError(fmt::format(R"('{}' is not a positive duration; write one like "20s", "5m" or "1h30m")",
                                  shorten(text, 60)));
  };
  std::string rest;
  for (const unsigned char c : text) {
    if (c != ' ') rest += static_cast<char>(std::tolower(c));
  }
  double seconds = 0;
  while (!rest.empty()) {
    double amount = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), amount);
    if (error != std::errc() || amount < 0) throw refuse();
    rest.erase(0, end - rest.data());
    const std::string unit = rest.substr(0, rest.find_first_of("0123456789."));
    const auto factor = rest.empty() && seconds == 0 ? 1 : seconds_in_unit(unit);
    if (!factor) throw refuse();
    seconds += amount * *factor;
    rest.erase(0, unit.size());
  }
  if (!(seconds > 0) || !std::isfinite(seconds)) throw refuse();
  return seconds;
}

SearchSettings by_time_alone(SearchSettings settings) {
  settings.counter_guidance = false;
  settings.record.clear();
  settings.metrics.clear();
  settings.goals.clear();
  settings.require.clear();
  const Document no_objectives{"", Json::object(), {}};
  read_objectives(Field(no_objectives), settings);
  return settings;
}

SearchSettings for_network_layers(SearchSettings settings) {
  settings.baselines = settings.baselines && settings.baselines_in_networks;
  settings.counters = settings.counters && settings.counters_in_networks;
  return settings;
}

SearchSettings read_settings(const Field& table, const std::vector<std::string>& strategies) {
  table.allow_only(keys_of("search"));
  SearchSettings settings;
  if (const auto field = table.find("strategy")) settings.strategy = field->as_choice(strategies);
  settings.budget_s = read_duration(table, "budget");
  settings.total_budget_s = read_duration(table, "total_budget");
  settings.timeout_s = read_duration(table, "timeout").value_or(settings.timeout_s);
  if (const auto field = table.find("max_trials")) settings.max_trials = field->as_integer(1);
  if (const auto field = table.find("seed")) settings.seed = field->as_integer(0);
  if (const auto field = table.find("finalists")) settings.finalists = field->as_integer(1, 32);
  if (const auto field = table.find("cache")) settings.cache = field->as_enum<CacheMode>();
  settings.deterministic = table.bool_or("deterministic", true);
  settings.warm_start = table.bool_or("warm_start", settings.warm_start);
  settings.counter_guidance = table.bool_or("counter_guidance", settings.counter_guidance);
  settings.baselines = table.bool_or("baselines", settings.baselines);
  settings.counters = table.bool_or("counters", settings.counters);
  settings.baselines_in_networks = table.bool_or("baselines", false);
  settings.counters_in_networks = table.bool_or("counters", false);
  settings.fresh = table.bool_or("fresh", settings.fresh);
  for (const Field& field : table.items_of("record")) add_metric(field, field.as_string(), settings.record);
  read_objectives(table, settings);
  return settings;
}

}  // namespace tilesmith
