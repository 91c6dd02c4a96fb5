#include "search/jobs/preflight.hpp"

#include <algorithm>

#include "core/base/interrupt.hpp"
#include "core/compile/scan/outline.hpp"
#include "core/kernel/argument_fit.hpp"
#include "core/kernel/limits.hpp"
#include "search/space/space.hpp"
#include "search/strategies/built_in.hpp"

namespace tilesmith {
namespace {

/// It only saves a compile: each candidate is checked before its launch anyway.
bool may_have_needs(const Recipe& recipe) {
  const auto is_relocatable = [](const TextPattern& pattern) {
    const std::string& flag = pattern.texts.front();
    return flag == "-dc" || flag.starts_with("-rdc") || flag.find("device-c") != std::string::npos;
  };
  return !recipe.sources->linked.empty() || std::ranges::any_of(recipe.flags, is_relocatable) ||
         scan::Outline(recipe.sources->files).has_device_variable();
}

}  // namespace

void choose_stand_in(Problem& problem, const DeviceInfo& device, CompilePool& pool, bool compiles) {
  if (!problem.is_own_kernel()) return;
  Description& family = problem.families.front();
  if (family.space_only || family.default_params || family.portable || family.evidence == Evidence::files ||
      family.reference_params.size() == family.params.size())
    return;
  const auto serves = [&](const Assignment& candidate) {
    try {
      const std::vector<Value> variables = family.variables(family.reference_values(candidate));
      const Plan plan = family.reference.plan(variables);
      if (exceeded_limit(plan, device)) return false;
      if (!compiles) return true;
      const Compiled compiled = pool.submit(family.reference.program(variables, device.target)).get();
      return compiled.binary && !exceeded_limit(plan, *compiled.binary, device);
    } catch (const InputError&) {
      return false;
    }
  };
  const Space space(problem);
  if (space.families().front().size() == 0 || serves(space.reference_values())) return;
  // Neighbours tend to fail alike, so the others are drawn from the whole space.
  constexpr std::size_t kMostTried = 32;
  for (const Point& point : make_random_strategy({space, 0})->propose(kMostTried)) {
    throw_if_interrupted();
    const Assignment values = space.candidate(point).values;
    if (!serves(values)) continue;
    family.stand_in = values;
    return;
  }
}

std::optional<std::string> preflight(const Problem& problem, const DeviceInfo& device, CompilePool& pool) {
  const Description& family = problem.families.front();
  if (!problem.is_own_kernel() || (!may_have_needs(family.kernel) && !may_have_needs(family.reference)))
    return std::nullopt;
  const auto need_of = [&](const Recipe& recipe, const Assignment& values) -> std::optional<std::string> {
    const std::vector<Value> variables = family.variables(values);
    try {
      const Compiled compiled = pool.submit(recipe.program(variables, device.target)).get();
      return compiled.binary ? unmet_need(recipe.plan(variables), *compiled.binary) : std::nullopt;
    } catch (const InputError&) {  // The search prunes a candidate whose formulas fail.
      return std::nullopt;
    }
  };
  const Space space(problem);
  if (family.evidence != Evidence::files) {
    if (auto need = need_of(family.reference, space.reference_values())) return need;
  }
  constexpr std::size_t kSample = 16;
  std::optional<std::string> need;
  for (const Point& point : make_random_strategy({space, 0})->propose(kSample)) {
    need = need_of(family.kernel, space.candidate(point).values);
    if (!need) break;
  }
  return need;
}

}  // namespace tilesmith
