#include <fmt/format.h>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/t1/parts.hpp"

namespace tilesmith::t1 {
namespace {

void set_search(const std::string& key, Json value, const Field& origin, Translation& out) {
  out.document.root["search"][key] = std::move(value);
  out.document.origins["/search/" + key] = origin.where();
}

/// Of several limits, the first that is reached ends the search.
void limit_search(const std::string& key, const Json& amount, const Field& origin, Translation& out) {
  const Json& search = out.document.root["search"];
  if (!amount.is_number() || !(amount.get<double>() > 0)) origin.fail("expected a number above 0");
  if (!search.contains(key) || amount < search[key]) set_search(key, amount, origin, out);
}

void translate_strategy(const Field& name, const std::vector<std::string>& strategies, Translation& out) {
  static const std::map<std::string, std::string> nearest{{"deterministic", "exhaustive"},
                                                          {"bruteforce", "exhaustive"},
                                                          {"randomsample", "random"},
                                                          {"geneticalgorithm", "genetic"},
                                                          {"simulatedannealing", "annealing"},
                                                          {"dualannealing", "annealing"},
                                                          {"mcmc", "annealing"},
                                                          {"bayesopt", "model"}};
  std::string ours = fold_spelling(name.as_string());
  if (nearest.contains(ours)) ours = nearest.at(ours);
  if (contains(strategies, ours)) return set_search("strategy", ours, name, out);
  out.note(name, fmt::format("there is no strategy like '{}', so `auto` searches; --strategy picks another",
                             shorten(name.as_string(), 60)));
}

void translate_attribute(const Field& attribute, Translation& out) {
  const std::string name = attribute.at("Name").as_string();
  const Field value = attribute.at("Value");
  // The T1 schema makes every attribute's value a string.
  const Json number =
      value.is_string() ? Json::parse(value.as_string(), nullptr, /*allow_exceptions=*/false) : value.json();
  if (number.is_number()) {
    if (name == "max_fevals") return limit_search("max_trials", number, value, out);
    if (name == "time_limit") return limit_search("budget", number, value, out);
    if (name == "seed") return set_search("seed", number, value, out);
  }
  out.note(attribute, fmt::format("the attribute '{}' is ignored", shorten(name, 60)));
}

void translate_budget(const Field& budget, Translation& out) {
  const std::string type =
      budget.at("Type").as_choice({"TuningDuration", "ConfigurationCount", "ConfigurationFraction"});
  const Field amount = budget.at("BudgetValue");
  if (type != "ConfigurationFraction")
    return limit_search(type == "TuningDuration" ? "budget" : "max_trials", amount.json(), amount, out);
  if (!(amount.as_number() > 0 && amount.as_number() <= 1))
    amount.fail("expected a share above 0 and up to 1");
  out.trial_share = std::min(amount.as_number(), out.trial_share.value_or(1));
}

}  // namespace

void translate_search(const Field& root, const std::vector<std::string>& strategies, Translation& out) {
  out.document.root["search"] = Json::object();
  if (const auto search = root.find("Search")) {
    translate_strategy(search->at("Name"), strategies, out);
    for (const Field& attribute : search->items_of("Attributes")) translate_attribute(attribute, out);
  }
  for (const Field& budget : root.items_of("Budget")) translate_budget(budget, out);

  // The default time would end a search that asks for a number of trials.
  Json& search = out.document.root["search"];
  if ((out.trial_share || search.contains("max_trials")) && !search.contains("budget"))
    search["budget"] = "10000h";
  if (search.empty()) out.document.root.erase("search");
}

}  // namespace tilesmith::t1
