#include "reports/check_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "core/base/lists.hpp"
#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/network_summary.hpp"
#include "reports/or_null.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

/// An integer, unless it is too large for one.
Json count_json(double count) {
  return count < 0x1p63 ? Json(std::llround(count)) : Json(count);
}

double total_candidates(const ProblemCheck& check) {
  double total = 0;
  for (const FamilyCheck& family : check.families) total += family.candidates;
  return total;
}

const char* qualifier(std::span<const FamilyCheck> families) {
  if (std::ranges::any_of(families, &FamilyCheck::at_least)) return "at least ";
  return std::ranges::any_of(families, &FamilyCheck::estimated) ? "about " : "";
}

std::string family_text(const FamilyCheck& family) {
  std::string text =
      fmt::format("  {}: {}{:.0f} of {:.0f} {}{}\n", family.name, qualifier({&family, 1}), family.candidates,
                  family.combinations, plural(family.combinations, "combination"),
                  family.sampled && !family.at_least ? " (too many to list, so sampled)" : "");
  for (const auto& [rule, why, removed] : family.rules) {
    text += fmt::format("    {:>7} {}{}\n", fmt::format("-{:.0f}", removed), rule,
                        why.empty() ? "" : "  (" + why + ")");
  }
  for (const auto& [candidate, status, message, resources, code_digest] : family.compiles) {
    if (!resources) {
      text += fmt::format("    {} {}:\n      {}\n", name_of(status), candidate.params_text(),
                          hanging(message, "      "));
      continue;
    }
    text += fmt::format(
        "    compiled {}: {} registers, {} bytes spilt, {} bytes shared, occupancy up to {:.0f}%{}\n",
        candidate.params_text(), resources->registers, resources->spill_bytes, resources->shared_bytes,
        100 * resources->theoretical_occupancy,
        status == Status::ok ? "" : "; " + name_of(status) + ": " + message);
  }
  if (!family.error.empty()) text += fmt::format("    error: {}\n", family.error);
  return text;
}

Json compile_json(const CompiledCandidate& compiled) {
  Json json{
      {"params", compiled.candidate.params()}, {"status", compiled.status}, {"message", compiled.message}};
  if (const auto& resources = compiled.resources) {
    json.update({{"registers", resources->registers},
                 {"spill_bytes", resources->spill_bytes},
                 {"shared_memory", resources->shared_bytes},
                 {"theoretical_occupancy", resources->theoretical_occupancy},
                 {"code_digest", compiled.code_digest}});
  }
  return json;
}

Json family_json(const FamilyCheck& family) {
  Json rules = Json::array();
  for (const auto& [rule, why, removed] : family.rules)
    rules.push_back({{"rule", rule}, {"why", why}, {"removed", count_json(removed)}});
  return {{"name", family.name},
          {"combinations", count_json(family.combinations)},
          {"candidates", count_json(family.candidates)},
          {"estimated", family.estimated},
          {"at_least", family.at_least},
          {"sampled", family.sampled},
          {"constraints", rules},
          {"compiles", transformed(family.compiles, compile_json)},
          {"error", or_null(family.error)}};
}

std::string outline_text(const std::string& name, const NetworkProblem& network) {
  const auto port_text = [](const Buffer& port) {
    return fmt::format("  {:<3} {} {}[{}]\n", name_of(port.role), port.name, name_of(port.type),
                       fmt::join(port.shape, ", "));
  };
  const std::size_t fused = network.steps.size() - network.unfused_steps();
  double bytes = 0;
  for (const Buffer& stored : network.weights) bytes += static_cast<double>(stored.bytes());
  return fmt::format("{}: a network of {}{}, with {} of {}weights\n{}", name,
                     counted(network.unfused_steps(), "step"),
                     fused > 0 ? fmt::format(" and {} to race", counted(fused, "fused one")) : "",
                     format_bytes(bytes), network.file || network.weights.empty() ? "" : "random ",
                     fmt::join(transformed(network.ports(), port_text), ""));
}

/// One for all the batch sizes of a network. Only a model can have `uncovered` nodes.
Json outlines_json(const std::vector<ProblemCheck>& checks) {
  Json networks = Json::array();
  std::set<std::string> seen;
  for (const ProblemCheck& check : checks) {
    if (!check.network || !seen.insert(check.network->name).second) continue;
    networks.push_back({{"name", check.network->name},
                        {"steps", check.network->unfused_steps()},
                        {"fused", check.network->steps.size() - check.network->unfused_steps()},
                        {"uncovered", Json::array()}});
  }
  return networks;
}

std::string notes_of(const ProblemCheck& check) {
  std::string text;
  for (const std::string& note : check.notes) text += fmt::format("  note: {}\n", hanging(note, "    "));
  return text;
}

}  // namespace

std::string check_summary_text(const std::vector<ProblemCheck>& checks) {
  std::string text;
  for (const ProblemCheck& check : checks) {
    if (check.network) text += outline_text(check.name, *check.network) + notes_of(check);
  }
  const bool folds = folds_parts(checks);
  std::size_t folded = 0;
  for (const ProblemCheck& check : checks) {
    if (check.network) continue;
    if (folds && check.is_in_network && check.passed()) {
      ++folded;
      continue;
    }
    const double candidates = total_candidates(check);
    text += fmt::format("{}: {}{:.0f} {}\n", check.name, qualifier(check.families), candidates,
                        plural(candidates, "candidate"));
    for (const FamilyCheck& family : check.families) text += family_text(family);
    if (!check.reference_error.empty())
      text += fmt::format("  error in the reference:\n    {}\n", hanging(check.reference_error, "    "));
    text += notes_of(check);
  }
  if (folded > 0)
    text += fmt::format("The {} of the networks' layers {}. --only LAYER shows a layer's candidates.\n",
                        counted(folded, "problem"), plural(folded, "passes", "pass"));
  return text;
}

Json check_summary_json(const std::vector<ProblemCheck>& checks) {
  Json problems = Json::array();
  for (const ProblemCheck& check : checks) {
    std::size_t compiled = 0, failed = 0;
    for (const FamilyCheck& family : check.families) {
      for (const CompiledCandidate& candidate : family.compiles) ++(candidate.resources ? compiled : failed);
    }
    problems.push_back({{"name", check.name},
                        {"candidates", count_json(total_candidates(check))},
                        {"compiled", compiled},
                        {"compile_failed", failed},
                        {"families", transformed(check.families, family_json)},
                        {"notes", check.notes},
                        {"reference_error", or_null(check.reference_error)}});
  }
  return {{"networks", outlines_json(checks)}, {"problems", problems}};
}

}  // namespace tilesmith
