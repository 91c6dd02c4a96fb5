#include "search/gpu/stage.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/base/digest.hpp"
#include "core/kernel/limits.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

Stage::Stage(Rig& rig, const Problem& problem, const Space& space, CacheMode cache)
    : rig_(rig),
      problem_(problem),
      reference_values_(space.reference_values()),
      further_checks_(problem.families.front()) {
  const Description& family = problem.families.front();
  workload_ = family.workload(reference_values_, family.size, cache);
  reference_ = family.reference.program(family.variables(reference_values_), rig.info().target);
  reference_key_ = digest(reference_.key() + json_text(workload_.reference) + problem.further_files_key() +
                          further_checks_.key());
}

std::string Stage::workload_key(const Candidate& candidate) const {
  // What the reference leaves open follows the lists of values, and a longer list must not void every trial.
  // So it counts as it would be with the candidate's own values.
  const Description& family = problem_.families.front();
  Assignment values = candidate.family == family.name ? candidate.values : reference_values_;
  for (const auto& [place, value] : family.reference_params) values[place] = value;
  Workload workload = workload_;
  std::string program = reference_key_;
  try {
    workload = family.workload(values, family.size, workload_.cache);
    program = family.reference.program(family.variables(values), rig_.info().target).key();
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the reference then counts as it runs
  }
  workload.for_each_file([](ArrayFile& file) { file.path.clear(); });
  return digest(program + json_text(workload));
}

Workload Stage::workload_at(std::int64_t size) const {
  return problem_.families.front().workload(reference_values_, size, CacheMode::warm);
}

bool Stage::can_check_at(std::int64_t size) const {
  const Description& family = problem_.families.front();
  return !family.reference_is_candidate || family.is_valid_at(reference_values_, size);
}

std::string Stage::reference_name() const {
  const Description& family = problem_.families.front();
  if (family.evidence == Evidence::files) return "reading the files";
  if (family.evidence == Evidence::reference) return "the reference";
  return fmt::format("there is no `reference`, so the others are compared with {}, which",
                     make_candidate(family, reference_values_).text());
}

const std::shared_future<Compiled>& Stage::prefetch(const Program& program) {
  const auto [entry, is_new] = compiled_.try_emplace(program.key());
  if (is_new) entry->second = rig_.pool().submit_first(program);
  return entry->second;
}

const Binary& Stage::compile(const Program& program) {
  return binary_of(prefetch(program).get());
}

std::unique_lock<DeviceTurns> Stage::hold(Activity activity) {
  // No one should wait for the GPU while this compiles.
  if (!tuned_ && !workload_.reference.launches.empty()) prefetch(reference_).wait();
  auto held = rig_.device().hold(activity);
  load(tuned_size());
  return held;
}

void Stage::load(std::int64_t size, const LayerFiles* files, std::optional<std::int64_t> length) {
  RemoteDevice& device = rig_.device();
  const bool is_tuned = size == tuned_size() && files == nullptr && !length;
  const auto known = is_tuned                                       ? tuned_
                     : other_of_ == std::tuple(size, files, length) ? other_.lock()
                                                                    : nullptr;
  if (known) return device.return_to(known);
  try {
    const CacheMode cache = is_tuned ? workload_.cache : CacheMode::warm;  // Others are not timed.
    Description family = problem_.families.front();
    if (length) family = family.at_length(*length);
    if (files != nullptr) files->apply_to(family);
    const Workload workload = family.workload(reference_values_, size, cache);
    if (const auto reason = exceeded_limit(workload.reference, rig_.info()))
      throw CandidateFault(Status::pruned, *reason);
    const Binary binary = workload.reference.launches.empty() ? Binary{} : compile(reference_);
    check_arguments(workload.reference, binary);
    device.load(workload, binary);
  } catch (const CandidateFault& fault) {
    throw ProblemFailure(fmt::format("{} {}: {}", reference_name(),
                                     fault.status() == Status::compile_failed ? "does not compile" : "failed",
                                     fault.what()));
  } catch (const InputError& error) {
    throw ProblemFailure(error.what());
  }
  if (is_tuned) {
    tuned_ = device.loaded();
  } else {
    other_ = device.loaded();
    other_of_ = {size, files, length};
  }
}

const FurtherChecks& Stage::further_checks() {
  load(tuned_size());
  further_checks_.prepare(rig_.device());
  return further_checks_;
}

Build Stage::build(const Candidate& candidate, std::int64_t size) const {
  return make_build(*problem_.find_family(candidate.family), candidate.values, size, rig_.info());
}

bool Stage::can_launch(const Candidate& candidate, std::int64_t size) const try {
  const Build made = build(candidate, size);
  const auto compiled = compiled_.find(made.program.key());
  return compiled == compiled_.end() ||
         !exceeded_limit(made.plan, binary_of(compiled->second.get()), rig_.info());
} catch (const CandidateFault&) {
  return false;
}

Entrant Stage::enter(const Candidate& candidate, std::int64_t size) {
  load(size);
  return enter(build(candidate, size));
}

Entrant Stage::enter(const Build& made, Device& worker) {
  const Binary& binary = compile(made.program);
  check_arguments(made.plan, binary);
  return worker.enter(made.plan, binary);
}

}  // namespace tilesmith
