#include "search/jobs/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/compile/machine_code.hpp"
#include "core/gpu/counters/counter_set.hpp"
#include "core/kernel/argument_fit.hpp"
#include "search/gpu/build.hpp"
#include "search/gpu/rig.hpp"
#include "search/jobs/preflight.hpp"
#include "search/space/space.hpp"
#include "search/strategies/built_in.hpp"

namespace tilesmith {
namespace {

void check_counter_names(const SearchSettings& settings, const DeviceInfo& device) {
  for (const std::string& metric : settings.metrics) {
    if (is_raw_counter(metric)) require_known_counter(typical_chip(device.arch), metric);
  }
}

/// It leaves out names and line numbers, so it outlasts any edit that does not change what runs.
std::string code_digest(const Plan& plan, const Binary& binary) {
  std::string all;
  for (const Launch* launch : plan.all_launches()) {
    const KernelInfo& kernel = binary.kernels.at(launch->entry);
    all += fmt::format("{} {} {} {} {} {} {}", launch->grid, launch->block, launch->cluster, launch->overlap,
                       launch->shared_memory, kernel.static_shared_bytes, kernel.registers);
    const auto code = machine_code(binary.cubin, kernel.symbol);  // PTX has none, and counts whole.
    std::ranges::copy(code.empty() ? std::span(binary.cubin) : code, std::back_inserter(all));
  }
  return digest(all);
}

class ProblemChecker {
 public:
  ProblemChecker(const Problem& problem, const SearchSettings& settings, const DeviceInfo& device,
                 CompilePool& pool)
      : problem_(problem), settings_(settings), device_(device), pool_(pool), space_(problem) {}

  ProblemCheck run(std::size_t compiles) && {
    for (const FamilySpace& family : space_.families()) {
      check_.families.push_back(count(family));
      if (family.at_least()) check_.notes.push_back(family.sampling_note());
    }
    if (problem_.is_composite()) return std::move(check_);
    if (const auto& why = problem_.families.front().space_only) {
      check_.notes.insert(check_.notes.begin(),
                          "only the space was checked, and `tune` needs --replay: " + *why);
      if (compiles > 0) check_.families.front().error = "there is no kernel to compile";
    } else {
      check_kernels(compiles);
    }
    return std::move(check_);
  }

 private:
  struct Job {
    Point point;
    Plan plan;
    std::shared_future<Compiled> compiled;
  };

  void check_kernels(std::size_t compiles) {
    const Description& first = problem_.families.front();
    const Workload workload = first.workload(space_.reference_values(), first.size, settings_.cache);
    check_.reference_error = exceeded_limit(workload.reference, device_).value_or("");
    if (!problem_.layer) review_own_kernel();
    if (const auto need = preflight(problem_, device_, pool_)) {
      check_.families.front().error = *need;
      return;
    }
    if (compiles == 0) return;

    const auto reference =
        pool_.submit(first.reference.program(first.variables(space_.reference_values()), device_.target));
    for (const Job& job : submit(compiles)) finish(job);
    if (const auto& binary = reference.get().binary; !binary) {
      if (first.evidence != Evidence::files) check_.reference_error = reference.get().errors;
    } else if (const auto reason = misfit_argument(workload.reference, *binary)) {
      check_.reference_error = *reason;
    } else if (first.evidence != Evidence::files) {
      check_.reference_error = unmet_need(workload.reference, *binary).value_or(check_.reference_error);
    }
    for (FamilyCheck& family : check_.families) {
      const auto compiled = [](const CompiledCandidate& candidate) {
        return candidate.resources && candidate.status != Status::launch_failed;
      };
      if (std::ranges::any_of(family.compiles, compiled)) family.error.clear();
    }
  }

  /// Users need not restate the device's limits, so their rules may leave far fewer candidates than they
  /// show.
  void review_own_kernel() {
    constexpr std::size_t kMostTried = 2000;
    const FamilySpace& space = space_.families().front();
    const Description& family = space.description();
    if (family.default_params && !space_.locate(make_candidate(family, *family.default_params)))
      check_.notes.emplace_back(
          "the `default` is not among the candidates: it is raced, but cannot win or be exported");

    const std::size_t tried = std::min(space.size(), kMostTried);
    std::size_t pruned = 0;
    std::string example;
    for (std::size_t i = 0; i < tried; ++i) {
      const Assignment values = space.values(space.at(i * space.size() / tried));
      try {
        make_plan(family, values, family.size, device_);
      } catch (const CandidateFault& fault) {
        if (pruned++ == 0)
          example = fmt::format("{}: {}", make_candidate(family, values).params_text(), fault.what());
      }
    }
    const bool tried_all = static_cast<double>(tried) == space.count();
    if (pruned == tried && tried_all) {
      check_.families.front().error =
          fmt::format("no candidate can launch on {}; for instance {}", device_.target, example);
    } else if (pruned > 0) {
      check_.notes.push_back(
          fmt::format("{} of {} {} cannot launch on {}, and will be pruned; for instance {}", pruned, tried,
                      tried_all ? "candidates" : "sampled candidates", device_.target, example));
    }
  }

  FamilyCheck count(const FamilySpace& family) const {
    FamilyCheck check{family.description().name, family.combinations(), family.count(),
                      family.estimated(),        family.sampled(),      family.at_least()};
    for (const auto& [rule, removed] : family.effects())
      check.rules.push_back({rule->formula.text(), rule->why, removed});
    if (family.size() == 0) return check;
    require_sound_formulas(family);
    return check;
  }

  /// A formula that fails for some candidates prunes them. One that fails for all is a mistake in the config.
  void require_sound_formulas(const FamilySpace& family) const {
    constexpr std::size_t kMostTried = 64;
    const Description& description = family.description();
    const std::size_t tried = std::min(family.size(), kMostTried);
    for (std::size_t i = tried; i-- > 0;) {
      const auto variables = description.variables(family.values(family.at(i * family.size() / tried)));
      try {
        description.kernel.plan(variables);
        description.kernel.program(variables, device_.target);
        return;
      } catch (const InputError&) {
        if (i == 0) throw;
      }
    }
  }

  /// A seeded sample of each family, leaving out those that the device could not launch.
  std::vector<Job> submit(std::size_t compiles) {
    std::vector<Job> jobs;
    std::vector<std::size_t> taken(space_.families().size());
    const auto strategy = make_random_strategy({space_, static_cast<std::uint64_t>(settings_.seed)});
    for (std::vector<Point> next; !(next = strategy->propose(1)).empty();) {
      const Point& point = next.front();
      if (taken[point.family] == compiles) continue;
      const Description& family = space_.families()[point.family].description();
      try {
        Build build = make_build(family, space_.candidate(point).values, family.size, device_);
        jobs.push_back({point, std::move(build.plan), pool_.submit(build.program)});
        ++taken[point.family];
      } catch (const CandidateFault& fault) {
        check_.families[point.family].error = fault.what();
      }
    }
    return jobs;
  }

  void finish(const Job& job) {
    FamilyCheck& family = check_.families[job.point.family];
    CompiledCandidate& outcome = family.compiles.emplace_back(CompiledCandidate{space_.candidate(job.point)});
    try {
      const Binary& binary = binary_of(job.compiled.get());
      outcome.resources = resources_of(job.plan, binary, device_);
      outcome.code_digest = code_digest(job.plan, binary);
      for (const std::string& warning : binary.warnings)
        add_once(check_.notes, fmt::format("the compiler warns of {}: {}", family.name, warning));
      check_compiled(space_.families()[job.point.family].description(), job.plan, binary, device_);
    } catch (const CandidateFault& fault) {
      outcome.status = fault.status();
      outcome.message = fault.what();
      family.error = fault.status() == Status::launch_failed
                         ? "the arguments fit no candidate that was tried"
                         : "every candidate that was tried failed to compile";
    }
  }

  const Problem& problem_;
  const SearchSettings& settings_;
  const DeviceInfo& device_;
  CompilePool& pool_;
  Space space_;
  ProblemCheck check_{
      .name = problem_.name, .network = problem_.network, .is_in_network = problem_.is_in_network};
};

}  // namespace

bool ProblemCheck::passed() const {
  return reference_error.empty() &&
         std::ranges::all_of(families, [](const FamilyCheck& family) { return family.error.empty(); });
}

std::vector<ProblemCheck> check_config(const Config& config, const Environment& environment,
                                       const CheckOptions& options) {
  const DeviceInfo device = typical_device(options.arch);
  const Catalog catalog(environment.plugin_dirs);
  const std::vector<Problem> problems = config.problems(catalog, device);
  check_counter_names(config.settings, device);

  CompilePool pool(environment.compile_options(config.settings.timeout_s));
  std::vector<ProblemCheck> checks;
  for (const Problem* problem : select_problems(problems, options.only)) {
    throw_if_interrupted();
    Problem own = *problem;
    choose_stand_in(own, device, pool, options.compile > 0);
    checks.push_back(ProblemChecker(own, config.settings, device, pool).run(options.compile));
    std::ranges::copy(config.notes(), std::back_inserter(checks.back().notes));
  }
  return checks;
}

}  // namespace tilesmith
