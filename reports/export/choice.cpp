#include "reports/export/choice.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "reports/export/code_text.hpp"
#include "reports/export/signature.hpp"

namespace tilesmith::exports {
namespace {

using Names = std::set<std::string>;
using ByName = std::map<std::string, TunedProblem>;

std::string shared_name(const TunedProblem& problem) {
  const ProblemResult& result = problem.result;
  return result.network    ? result.network->name
         : result.pipeline ? result.pipeline->name
                           : problem.layer_name();
}

/// A recording has only a network's time.
bool lacks_schedule(const ProblemResult& result) {
  return result.network && !result.timeline;
}

/// `only`, and the problems that its pipelines run.
std::vector<std::string> with_their_layers(std::vector<std::string> only,
                                           const std::vector<std::string>& names, const ByName& all) {
  if (only.empty()) return only;
  for (const std::size_t place : select_by_name(names, only)) {
    const auto problem = all.find(names[place]);
    if (problem == all.end() || !problem->second.result.pipeline) continue;
    std::ranges::move(problem->second.result.parts(), std::back_inserter(only));
  }
  return only;
}

/// The problems of the layers that no pipeline runs, and that have no size but those of finished networks.
Names left_to_networks(const ByName& all) {
  Names in_networks, in_pipelines, wanted_layers;
  for (const auto& [name, problem] : all) {
    if (problem.result.finalists.empty() || lacks_schedule(problem.result)) continue;
    for (const std::string& part : problem.result.parts())
      (problem.result.network ? in_networks : in_pipelines).insert(part);
  }
  for (const auto& [name, problem] : all) {
    if (!in_networks.contains(name) || in_pipelines.contains(name))
      wanted_layers.insert(shared_name(problem));
  }
  std::erase_if(in_networks, [&](const std::string& name) {
    return all.contains(name) && wanted_layers.contains(shared_name(all.at(name)));
  });
  return in_networks;
}

/// The name under which each problem is exported, whether it is `chosen` or not. If one set of functions
/// cannot serve all the sizes of a layer, each keeps the name of its problem.
std::map<std::string, std::string> exported_names(const ByName& all, const std::vector<std::string>& chosen) {
  std::map<std::string, std::string> names;
  std::map<std::string, Names> outlines;
  for (const std::string& name : chosen) outlines.try_emplace(shared_name(all.at(name)));
  for (const auto& [name, problem] : all) {
    const auto own = outlines.find(names[name] = shared_name(problem));
    if (own != outlines.end() && !problem.result.is_composite())
      own->second.insert(outline_of(signature_of(problem.families.front())));
  }
  for (auto& [problem, name] : names) {
    if (outlines[name].size() > 1) name = problem;
  }
  return names;
}

}  // namespace

Choice choose_problems(const Store& store, const std::vector<ProblemResult>& results,
                       const std::vector<std::string>& only) {
  ByName all;
  for (const ProblemResult& result : results)
    all[result.name] = shaped_like_winner({result, store.descriptions(result)});
  const std::vector<std::string> current = store.current_problems();
  const Names left_out = only.empty() ? left_to_networks(all) : Names();

  Choice choice;
  std::vector<std::string> chosen;
  for (const std::size_t place : select_by_name(current, with_their_layers(only, current, all))) {
    const std::string& name = current[place];
    if (left_out.contains(name)) continue;
    if (!all.contains(name) || all.at(name).result.finalists.empty()) {
      choice.notes.push_back(name + " has no winner yet, and is left out");
      continue;
    }
    const TunedProblem& problem = all.at(name);
    if (lacks_schedule(problem.result)) {
      choice.notes.push_back(name + " is left out, because a replay does not settle a network's steps");
      continue;
    }
    if (const auto& why = problem.families.front().space_only; why && !problem.result.is_composite())
      throw InputError(fmt::format("'{}' was replayed without a kernel to export: {}", name, *why));
    chosen.push_back(name);
  }

  const std::map<std::string, std::string> names = exported_names(all, chosen);
  std::map<std::string, Names> namesakes;
  for (const auto& [problem, name] : names) namesakes[class_name_of(name)].insert(name);
  for (const std::string& name : chosen) {
    const std::string& own = names.at(name);
    require_own_identifiers(own, namesakes.at(class_name_of(own)));
    TunedProblem& problem = all.at(name);
    std::vector<Choice::Group>& groups = problem.result.network    ? choice.networks
                                         : problem.result.pipeline ? choice.pipelines
                                                                   : choice.layers;
    const std::size_t place = index_in(groups, own, &Choice::Group::name);
    if (place == groups.size()) groups.push_back({own});
    groups[place].problems.push_back(std::move(problem));
  }
  return choice;
}

}  // namespace tilesmith::exports
