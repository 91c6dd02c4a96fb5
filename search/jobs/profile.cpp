#include "search/jobs/profile.hpp"

#include <fmt/format.h>

#include <deque>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/config.hpp"
#include "core/gpu/counters/stalls.hpp"
#include "core/measure/values/probe_program.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/stage.hpp"
#include "search/jobs/load_config.hpp"
#include "search/jobs/rerun.hpp"

namespace tilesmith {
namespace {

/// One problem, with what is to be profiled of it.
struct Subject {
  std::string name;
  std::vector<const Description*> families;
  std::vector<Candidate> candidates;

  /// `known` are the problem's trials, the best first.
  Subject(std::string problem, std::vector<const Description*> offered, const ProfileOptions& options,
          std::vector<Candidate> known)
      : name(std::move(problem)), families(std::move(offered)) {
    try {
      candidates.push_back(resolve(options.pick, families, known));
      known.insert(known.begin(), candidates.front());
      if (options.against) candidates.push_back(resolve(*options.against, families, known));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", name, error.what()));
    }
  }

  const Description& family_of(const Candidate& candidate) const {
    return **std::ranges::find(families, candidate.family, &Description::name);
  }
};

/// Measures on the workload that the rig has loaded.
class CandidateProfiler {
 public:
  CandidateProfiler(Rig& rig, const ProfileOptions& options)
      : rig_(rig), lines_(options.lines), values_(options.values) {}

  std::vector<CandidateProfile> measure(const Subject& subject) && {
    for (const Candidate& candidate : subject.candidates) enter(subject.family_of(candidate), candidate);
    race();
    read_counters();
    if (values_)
      profiles_[0].buffers =
          rig_.device().survey_values(ids_[0], rig_.compile(values::probe_program(rig_.info().target)));
    rig_.device().clear();
    for (std::size_t i = 0; lines_ && i < profiles_.size(); ++i) count_lines(profiles_[i], binaries_[i]);
    return std::move(profiles_);
  }

 private:
  void enter(const Description& family, const Candidate& candidate) try {
    Build build = make_build(family, candidate.values, family.size, rig_.info());
    if (lines_) build.program.flags.emplace_back("-lineinfo");
    const Binary& binary = binaries_.emplace_back(rig_.compile(build.program));
    check_launchable(build.plan, binary, rig_.info());
    ids_.push_back(rig_.device().enter(build.plan, binary).id);
    profiles_.push_back({.candidate = candidate,
                         .plan = build.plan,
                         .metrics = static_metrics(build.plan, binary, rig_.info()),
                         .sources = build.program.sources});
  } catch (const CandidateFault& fault) {
    throw CandidateFault(
        fault.status(), fmt::format("{} is {}: {}", candidate.text(), name_of(fault.status()), fault.what()));
  }

  void race() {
    const auto held = rig_.device().hold();
    for (const auto [i, counts] : race_order(ids_.size())) {
      const Lap lap = rig_.device().lap(ids_[i]);
      profiles_[i].cache = lap.cache;
      if (counts) profiles_[i].samples_us.push_back(lap.time_us);
    }
  }

  void read_counters() {
    std::vector<std::string> wanted = counter_metric_names();
    std::ranges::copy(stall_counters(), std::back_inserter(wanted));
    if (lines_) std::ranges::copy(loaded_bytes_counters(), std::back_inserter(wanted));
    std::vector<Metrics> readings = rig_.device().profile(ids_, wanted);
    for (std::size_t i = 0; i < ids_.size(); ++i) profiles_[i].metrics.merge(readings[i]);
  }

  void count_lines(CandidateProfile& profile, const Binary& binary) {
    Device& device = rig_.device();
    const auto instructions = device.count_instructions(device.enter(profile.plan, binary).id);
    profile.lines = count_by_line(binary.cubin, *profile.sources, instructions, profile.metrics);
  }

  Rig& rig_;
  bool lines_, values_;
  std::vector<CandidateProfile> profiles_;
  std::vector<Binary> binaries_;
  std::vector<std::size_t> ids_;
};

/// `load` puts the workload of the subject at a place on the GPU. A failure costs that problem alone.
Profiles profile_subjects(Rig& rig, const std::vector<Subject>& subjects, const ProfileOptions& options,
                          const std::function<void(std::size_t)>& load) {
  if (const std::string& obstacle = rig.counter_obstacle(); !obstacle.empty()) throw Error(obstacle);
  Profiles profiles{rig.info()};
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    const Description& family = *subjects[i].families.front();
    ProblemProfile& profile = profiles.problems.emplace_back(
        ProblemProfile{.name = subjects[i].name,
                       .roofline_us = roofline_us(rig.info(), family.flops, family.bytes, family.precision)});
    try {
      // CUPTI leaves a worker's later launches 0.5% slower, and the check above has read counters too.
      rig.device().replace_worker();
      load(i);
      profile.candidates = CandidateProfiler(rig, options).measure(subjects[i]);
    } catch (const Error& error) {
      profile.error = error.what();
    }
  }
  return profiles;
}

std::vector<Candidate> best_first(const Store& store, const ProblemResult& result) {
  std::vector<Trial> trials = store.current_trials(result.name);
  std::erase_if(trials, [](const Trial& trial) { return !time_of(trial); });
  std::ranges::stable_sort(trials, {}, time_of);
  auto known = transformed(result.finalists, [](const Placing& finalist) { return *finalist.candidate; });
  for (Trial& trial : trials) known.push_back(std::move(trial.candidate));
  return known;
}

Profiles profile_run(const ProfileOptions& options, const Environment& environment) {
  Rerun rerun(options.input, environment, options.only, /*with_networks=*/false);
  std::deque<Description> descriptions;
  std::vector<Subject> subjects;
  for (const ProblemResult& result : rerun.results()) {
    std::vector<const Description*> families;
    for (Description& family : rerun.store().descriptions(result))
      families.push_back(&descriptions.emplace_back(std::move(family)));
    subjects.emplace_back(result.name, families, options, best_first(rerun.store(), result));
  }
  Profiles profiles = profile_subjects(rerun.rig(), subjects, options,
                                       [&](std::size_t i) { rerun.load(rerun.results()[i]); });
  for (std::size_t i = 0; i < subjects.size(); ++i)
    profiles.problems[i].fingerprint = rerun.results()[i].fingerprint;
  return profiles;
}

Subject subject_of(const Problem& problem, const ProfileOptions& options) {
  problem.require_kernel();
  const auto families = transformed(problem.families, [](const Description& family) { return &family; });
  std::vector<Candidate> known;
  if (problem.searched.size() == 1) known.push_back({.family = families[problem.searched.front()]->name});
  return {problem.name, families, options, known};
}

Profiles profile_config(const ProfileOptions& options, const Environment& environment) {
  if (extension_of(options.input) == ".onnx") {
    throw InputError(options.input.string() +
                     ": tune this model first, with `tilesmith tune MODEL --out RUN`, and then profile RUN");
  }
  const Config config = load_config(options.input, environment);
  const Catalog catalog(environment.plugin_dirs);
  const std::vector<Problem> problems = config.problems(catalog, expected_device(environment));
  std::vector<const Problem*> chosen = select_problems(problems, options.only);

  Rig rig(environment, std::max(config.settings.timeout_s, kRerunTimeoutS));
  const char* refusal = chosen.front()->network ? kNetworksAreLeftOut : kPipelinesAreLeftOut;
  std::erase_if(chosen, [](const Problem* problem) { return problem->is_composite(); });
  if (chosen.empty()) throw InputError(refusal);
  const auto subjects =
      transformed(chosen, [&](const Problem* problem) { return subject_of(*problem, options); });
  auto stages = transformed(chosen, [&](const Problem* problem) {
    return Stage(rig, *problem, Space(*problem), config.settings.cache);
  });
  return profile_subjects(rig, subjects, options,
                          [&](std::size_t i) { stages[i].load(stages[i].tuned_size()); });
}

}  // namespace

Profiles profile_candidates(const ProfileOptions& options, const Environment& environment) {
  return (std::filesystem::is_directory(options.input) ? profile_run : profile_config)(options, environment);
}

}  // namespace tilesmith
