#include "search/loop/problem_tuner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/base/plural.hpp"

namespace tilesmith {
namespace {

/// Null if it did not race.
const Placing* placing_in(const Finals& finals, const Ledger::Entry& entry) {
  const auto found = std::ranges::find(finals.finalists, entry.trial.candidate.identity(),
                                       [](const Placing& raced) { return raced.candidate->identity(); });
  return found != finals.finalists.end() ? &*found : nullptr;
}

std::map<std::string, double> fastest_of_each_family(const Ledger& ledger) {
  std::map<std::string, double> times_us;
  for (const auto& [point, trial, standing] : ledger.entries()) {
    if (trial.status != Status::ok) continue;
    double& best_us = times_us.try_emplace(trial.candidate.family, HUGE_VAL).first->second;
    best_us = std::min(best_us, *time_of(trial));
  }
  return times_us;
}

class ProblemTuner {
 public:
  explicit ProblemTuner(ProblemSearch& search) : search_(search) {}

  ProblemResult run() {
    ProblemResult result;
    try {
      std::optional<ProblemResult> earlier = store_.find_result(problem_.name);
      search_.run(earlier && earlier->fingerprint == fingerprint(problem_, settings_, source_));
      search_.record_metrics();
      result = outline();
      if (earlier && earlier->key == result_key() && earlier->layers_key == result.layers_key) {
        search_.report(Progress::Stage::done);
        return *std::move(earlier);
      }
      hold_finals(result);
      if (search_.search_if_misled()) {
        search_.record_metrics();
        result = outline();
        hold_finals(result);
      }
      if (result.evidence == Evidence::each_other && !result.finalists.empty()) weigh_agreement(result);
    } catch (const Error& failure) {  // The other problems can still be tuned, and their results written.
      result = outline();
      result.error = failure.what();
    }
    count_trials(result);
    result.family_times_us = fastest_of_each_family(ledger_);
    store_.save_result(problem_, result, binaries_);
    if (!result.finalists.empty()) search_.remember(result);
    search_.report(Progress::Stage::done);
    return result;
  }

  ProblemResult refuse(const std::string& why) {
    ProblemResult result = outline();
    result.error = why;
    store_.save_result(problem_, result, {});
    search_.report(Progress::Stage::done);
    return result;
  }

 private:
  std::vector<Ledger::Entry*> choose_finalists() {
    search_.profile_contenders();
    std::vector<Ledger::Entry*> entries = ledger_.best(settings_.finalists);
    if (problem_.is_in_network && ranks_by_time_alone(settings_) && !entries.empty()) {
      std::erase_if(entries, [best_us = *time_of(entries.front()->trial)](const Ledger::Entry* entry) {
        return !may_win_in_a_network(*time_of(entry->trial), best_us);
      });
    }
    if (settings_.goals.size() == 1) return entries;
    for (Ledger::Entry* entry : pareto_front(ledger_.best(ledger_.entries().size())))
      add_once(entries, entry);
    return entries;
  }

  // The candidate that stood in for the reference may be the wrong one.
  void weigh_agreement(ProblemResult& result) const {
    std::size_t agree = 0, differ = 0;
    for (const Ledger::Entry& entry : ledger_.entries()) {
      agree += entry.trial.is_verified() ? 1 : 0;
      differ += entry.trial.status == Status::wrong ? 1 : 0;
    }
    const std::string stand_in = make_candidate(problem_.families.front(), space_.reference_values()).text();
    const std::string tally = fmt::format("{} of {} agree with {}", agree, agree + differ, stand_in);
    if (differ > 0 && differ >= agree) {
      throw ProblemFailure(
          fmt::format("the candidates disagree, and nothing shows which are right: {}; give a `reference` or "
                      "`expected` outputs",
                      tally));
    }
    result.notes.push_back(fmt::format(
        "there is no reference, so candidates were only compared with each other, and may all be wrong: {}",
        tally));
  }

  void hold_finals(ProblemResult& result) {
    search_.report(Progress::Stage::racing);
    std::vector<Ledger::Entry*> entries = choose_finalists();
    std::map<const Ledger::Entry*, int> races;
    while (!entries.empty()) {
      Finals finals = evaluator_.race(trials_of(entries));
      result.notes.insert(result.notes.end(), finals.notes.begin(), finals.notes.end());
      for (Ledger::Entry* entry : entries) {
        entry->trial.reference = evaluator_.reference();
        ledger_.update(*entry);
      }
      const bool lost_some = std::erase_if(entries, std::not_fn(&Ledger::Entry::qualifies)) > 0;
      const auto left_out = std::erase_if(
          entries, [&](const Ledger::Entry* entry) { return placing_in(finals, *entry) == nullptr; });
      for (const Ledger::Entry* entry : entries) ++races[entry];
      std::stable_sort(entries.begin(), entries.end(), scores_better);

      // A dropped finalist, or a lack of memory, may have kept a better candidate than the survivors out of
      // the race. Those that never fit together could take turns in the lead for ever, so each gets two
      // races.
      std::vector<Ledger::Entry*> next = lost_some || left_out > 0 ? choose_finalists() : entries;
      const bool outsider_leads =
          !next.empty() && !contains(entries, next.front()) && (lost_some || races[next.front()] < 2);
      if (!entries.empty() && !outsider_leads) {
        if (left_out > 0)
          result.notes.push_back(
              fmt::format("{} of the finalists stayed out of the race, for lack of GPU memory", left_out));
        return crown(entries, std::move(finals), result);
      }
      entries = std::move(next);
    }
    result.error = ledger_.entries().empty() ? "the strategy proposed no candidate" : "no candidate passed";
  }

  // Only the race counts: a trial that is ahead on its lucky search time has not been through the finals.
  void crown(const std::vector<Ledger::Entry*>& ranked, Finals finals, ProblemResult& result) {
    const auto placing = [&finals](const Ledger::Entry* entry) { return *placing_in(finals, *entry); };
    result.finalists = transformed(ranked, placing);
    if (settings_.goals.size() > 1) result.front = transformed(pareto_front(ranked), placing);

    if (const std::size_t left_out = ledger_.contenders().size();
        left_out > 0 && settings_.goals.size() > 1) {
      result.notes.push_back(
          fmt::format("{} not measured for the other objectives, and might be on the front; raise the budget",
                      counted(left_out, "slower candidate was", "slower candidates were")));
    }
    const std::vector<std::string>& notes = ranked.front()->standing.notes;
    result.notes.insert(result.notes.end(), notes.begin(), notes.end());
    const Placing& winner = result.finalists.front();
    const Description& family = *problem_.find_family(winner.candidate->family);
    if (!family.deterministic) result.notes.emplace_back("the winner's bits can vary from run to run");
    if (value_of(winner.metrics, kEnergyMetric) &&
        contains(family.kernel.args, Role::inout, &ArgumentRule::role))
      result.notes.emplace_back("energy and power include the copies that restore the inout buffers");
    if (const auto binary = finals.binaries.find(winner.binary); binary != finals.binaries.end()) {
      if (!binary->second.route.nvcc.empty()) result.compiler = binary->second.route.nvcc;
      for (const std::string& warning : binary->second.warnings)
        result.notes.push_back(kWarningNote + warning);
    }
    result.baselines = std::move(finals.baselines);
    std::ranges::stable_sort(result.baselines, {}, &Placing::time_us);
    result.portable = std::move(finals.portable);
    result.fallback = std::move(finals.fallback);
    result.varied_scalars = std::move(finals.varied_scalars);
    result.limit = finals.limit;
    if (finals.limit) result.roofline_us = finals.limit->time_us();
    if (finals.timeline) result.roofline_us = finals.timeline->floor_us;
    result.timeline = std::move(finals.timeline);
    result.workload = std::move(finals.workload);
    result.reference_binary = finals.reference_binary;
    binaries_ = std::move(finals.binaries);
    if (finals.complete) result.key = result_key();
  }

  std::string result_key() const {
    std::string ranked =
        fmt::format("{} {} {} {}", fingerprint(problem_, settings_, source_), settings_.timeout_s,
                    evaluator_.reference(), evaluator_.race_conditions());
    for (const Ledger::Entry& entry : ledger_.entries())
      ranked += entry.trial.key + name_of(entry.trial.status) +
                (settings_.goals.size() > 1 && entry.standing.pending ? "?" : "");
    return digest(ranked);
  }

  ProblemResult outline() const {
    const Description& family = problem_.families.front();
    ProblemResult result{
        .name = problem_.name,
        .plugin = problem_.layer ? problem_.layer->plugin : "",
        .sizes = problem_.sizes,
        .fingerprint = fingerprint(problem_, settings_, source_),
        .device = source_.device,
        .compiler = source_.compiler,
        .replayed = source_.replayed(),
        .evidence = family.evidence,
        .candidates = space_.count(),
        .flops = family.flops,
        .bytes = family.bytes,
        .roofline_us = roofline_us(source_.device, family.flops, family.bytes, family.precision),
        .objective_metrics = settings_.metrics};
    if (const auto one_flop_us = roofline_us(source_.device, 1, 0, family.precision))
      result.peak_flops = 1e6 / *one_flop_us;
    result.pipeline = problem_.pipeline;
    result.network = problem_.network;
    result.is_in_network = problem_.is_in_network;
    if (problem_.is_composite()) result.layers_key = result.key_of_parts(store_.current_results());
    result.notes = search_.notes();
    if (space_.left_out() > 0) {
      result.notes.push_back(fmt::format(
          "{:.0f} of the config's {:.0f} candidates are not in the recording, and one of them may be better",
          space_.left_out(), space_.left_out() + space_.count()));
    }
    for (const FamilySpace& space : space_.families()) {
      if (space.sampled()) result.notes.push_back(space.sampling_note());
      if (space.at_least()) result.candidates_at_least = true;
    }
    return result;
  }

  void count_trials(ProblemResult& result) const {
    std::map<Status, FailureGroup> groups;
    for (const auto& [point, trial, standing] : ledger_.entries()) {
      if (trial.status == Status::ok) {
        ++result.ok_trials;
      } else {
        const FailureGroup first{trial.status, 0, trial.candidate.text() + ": " + trial.message};
        ++groups.try_emplace(trial.status, first).first->second.count;
      }
    }
    for (const auto& [status, group] : groups) result.failures.push_back(group);
  }

  ProblemSearch& search_;
  const Problem& problem_ = search_.problem();
  const SearchSettings& settings_ = search_.context().settings;
  const Source& source_ = search_.context().backend.source();
  Store& store_ = search_.context().store;
  const Space& space_ = search_.space();
  Evaluator& evaluator_ = search_.evaluator();
  Ledger& ledger_ = search_.ledger();
  std::map<std::string, Binary> binaries_;
};

}  // namespace

std::string fingerprint(const Problem& problem, const SearchSettings& settings, const Source& source) {
  std::string all = fmt::format("{}\n{}\n{} {} {}", source.identity, problem.table, name_of(settings.cache),
                                settings.finalists, settings.deterministic);
  return digest(all + problem.contents_key() + objectives_text(settings));
}

ProblemResult tune_problem(ProblemSearch& search) {
  return ProblemTuner(search).run();
}

ProblemResult refuse_problem(ProblemSearch& search, const std::string& why) {
  return ProblemTuner(search).refuse(why);
}

}  // namespace tilesmith
