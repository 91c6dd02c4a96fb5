#include "search/jobs/tune.hpp"

#include "core/support/interrupt.hpp"
#include "search/cluster/assistant.hpp"
#include "search/cluster/team.hpp"
#include "search/loop/problem_tuner.hpp"
#include "search/replay/replay_backend.hpp"

namespace tilesmith {
namespace {

std::vector<Member> open_members(const Config& config, const Catalog& catalog, const Environment& environment,
                                 const TuneOptions& options) {
  if (options.replay) {
    std::vector<Member> members;
    members.push_back({make_replay_backend(*options.replay, config.settings, options.paced)});
    return members;
  }
  // A mistake in the config shows at once, and also where there is no GPU to open.
  const std::vector<Problem> typical = config.problems(catalog, typical_device());
  for (const Problem* problem : select_problems(typical, options.only)) problem->require_kernel();
  return open_gpu_members(environment, config.settings,
                          options.cluster != nullptr ? &options.cluster->seat() : nullptr);
}

}  // namespace

void assist_tuning(const Config& config, const Environment& environment, const TuneOptions& options) {
  const Catalog catalog(environment.plugin_dirs);
  const Member member = std::move(open_members(config, catalog, environment, options).front());
  const std::vector<Problem> problems = config.problems(catalog, member.backend->device());
  serve_rank_0(*options.cluster, member, select_problems(problems, options.only), config.settings);
}

TuneJob::TuneJob(const Config& config, const Environment& environment, const TuneOptions& options)
    : settings_(config.settings), catalog_(environment.plugin_dirs) {
  std::vector<Member> members = open_members(config, catalog_, environment, options);
  problems_ = config.problems(catalog_, members.front().backend->device());
  chosen_ = select_problems(problems_, options.only);
  for (const Problem* problem : chosen_) {
    throw_if_interrupted();
    members.front().backend->space(*problem);
  }
  if (members.size() == 1 && options.cluster == nullptr) {
    backend_ = std::move(members.front().backend);
  } else {
    backend_ = std::make_unique<Team>(std::move(members), options.cluster, chosen_, settings_);
  }

  std::vector<std::pair<std::string, std::string>> fingerprints;
  fingerprints.reserve(problems_.size());
  for (const Problem& problem : problems_)
    fingerprints.emplace_back(problem.name, fingerprint(problem, settings_, *backend_));
  store_.emplace(options.out, Store::Access::write);
  if (options.replay && store_->holds_measurements()) {
    throw InputError(options.out.string() +
                     ": a replay would replace the measured results here; use another --out");
  }
  store_->set_current_problems(fingerprints);
}

std::optional<double> TuneJob::budget_s(double spent_s, std::size_t problems_left) const {
  constexpr double kDefaultBudgetS = 20;
  if (settings_.total_budget_s) {
    const double share = (*settings_.total_budget_s - spent_s) / static_cast<double>(problems_left);
    return std::min(share, settings_.budget_s.value_or(share));
  }
  if (settings_.budget_s || settings_.strategy == "exhaustive") return settings_.budget_s;
  return kDefaultBudgetS;
}

RunResult TuneJob::run(const ProgressListener& listener) {
  RunResult result{.device = backend_->device(), .replayed = backend_->replayed()};
  double spent_s = 0;
  try {
    for (std::size_t i = 0; i < chosen_.size(); ++i) {
      ProblemTuner tuner(*chosen_[i], settings_, *backend_, *store_, [&](Progress progress) {
        progress.number = i + 1;
        progress.problems = chosen_.size();
        if (listener) listener(progress);
      });
      result.problems.push_back(tuner.run(budget_s(spent_s, chosen_.size() - i)));
      spent_s += tuner.spent_s();
    }
  } catch (const Interrupted&) {
    result.interrupted = true;
  }
  result.shares = backend_->shares();
  result.seconds = watch_.seconds();
  return result;
}

}  // namespace tilesmith
