#include "search/gpu/further_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/kernel/extremes.hpp"
#include "core/kernel/input_sets.hpp"

namespace tilesmith {
namespace {

std::string varied_names(const InputSet& inputs) {
  std::vector<std::string> names;
  for (const auto& [name, filling] : inputs.buffers) names.push_back(name);
  for (const auto& [name, value] : inputs.scalars) names.push_back(name);
  return fmt::format("'{}'", fmt::join(names, "' and '"));
}

std::string explanation(std::string fault, const InputSet& inputs) {
  if (fault.find(inputs.name) == std::string::npos) fault += ", on " + inputs.name;
  if (inputs.exact) return fault;
  if (inputs.name == kWithExtreme)
    return fmt::format("{}; it or the reference skips some elements of {}", fault, varied_names(inputs));
  return fmt::format("{}; if it never gets such values, or the reference is wrong on them, give {} a `range`",
                     fault, varied_names(inputs));
}

/// A cap may first shrink the grid on a smaller GPU, or at a larger size, where nothing is checked.
void check_with_fewer_blocks(Device& device, Plan plan, const Binary& binary) {
  bool is_shrunk = false;
  for (auto* launches : {&plan.prepare, &plan.launches}) {
    for (Launch& launch : *launches) {
      const std::int64_t clusters = launch.grid[0] / launch.cluster[0];
      if (!launch.cap_grid || clusters < 2) continue;
      launch.grid[0] = clusters / 2 * launch.cluster[0];
      is_shrunk = true;
    }
  }
  if (!is_shrunk) return;
  try {
    device.enter(plan, binary);
  } catch (const CandidateFault& fault) {
    throw CandidateFault(
        fault.status(),
        fmt::format(
            "{}; this happens when `cap_grid` shrinks the grid, so loop over the work, and give a sum "
            R"(for each block combine = "sum", role = "inout" and fill = "zeros")",
            fault.what()));
  }
  device.clear();
}

}  // namespace

FurtherChecks::FurtherChecks(const Description& family)
    : untried_(input_sets_of(family)), key_(untried_.empty() ? "" : json_text(untried_)) {}

void FurtherChecks::prepare(Device& device) {
  for (; !untried_.empty(); untried_.erase(untried_.begin())) {
    const InputSet& inputs = untried_.front();
    if (!inputs.exact && !inputs.buffers.empty()) {
      adopt_in_parts(device, inputs);
    } else if (const auto reason = adopt(device, inputs)) {
      note(inputs, *reason);
    }
  }
}

/// Gives the reason if the reference cannot take them.
std::optional<std::string> FurtherChecks::adopt(Device& device, const InputSet& inputs) {
  try {
    device.learn(inputs);
  } catch (const CandidateFault& fault) {
    return fault.what();
  }
  adopted_.push_back(inputs);
  return std::nullopt;
}

// One buffer of indices must not keep the data beside it from being checked.
void FurtherChecks::adopt_in_parts(Device& device, InputSet inputs) {
  std::erase_if(inputs.buffers, [this](const auto& buffer) {
    const auto refused = refused_.find(buffer.first);
    return refused != refused_.end() && buffer.second.high >= refused->second.high;
  });
  if (inputs.buffers.empty()) return;
  const std::optional<std::string> reason = adopt(device, inputs);
  if (!reason) return;

  InputSet rest{.name = inputs.name};
  for (const auto& [name, filling] : inputs.buffers) {
    const InputSet part{.name = inputs.name, .buffers = {{name, filling}}};
    if (const auto own_reason = inputs.buffers.size() == 1 ? reason : adopt(device, part)) {
      refused_[name] = filling;
      note(part, *own_reason);
    } else {
      rest.buffers[name] = filling;
    }
  }
  if (rest.buffers.size() < 2) return;
  if (const auto joint_reason = rest.buffers.size() == inputs.buffers.size() ? reason : adopt(device, rest))
    notes_.push_back(fmt::format(
        "checked on {} in one buffer at a time, as the reference cannot take them in {} at once: {}",
        inputs.name, varied_names(rest), *joint_reason));
}

void FurtherChecks::note(const InputSet& inputs, const std::string& reason) {
  const bool is_a_range = !inputs.exact && !inputs.buffers.empty();
  notes_.push_back(fmt::format("not checked on {}{}, which the reference cannot take: {}", inputs.name,
                               is_a_range ? " (or more) in " + varied_names(inputs) : "", reason));
}

void FurtherChecks::run(Device& device, const Plan& plan, const Binary& binary) const {
  check_with_fewer_blocks(device, plan, binary);
  const bool overlaps = std::ranges::any_of(plan.launches, &Launch::overlap);
  if (adopted_.empty() && !overlaps) return;
  const Entrant entrant = device.enter(plan, binary);
  for (const InputSet& inputs : adopted_) {
    try {
      device.check_on(entrant.id, inputs);
    } catch (const CandidateFault& fault) {
      throw CandidateFault(fault.status(), explanation(fault.what(), inputs));
    }
  }
  try {
    if (overlaps) device.check_waits(entrant.id);
  } catch (const CandidateFault& fault) {
    throw CandidateFault(fault.status(),
                         fmt::format("{}; this happens when the kernel before it is slow, so call "
                                     "cudaGridDependencySynchronize() before touching global memory",
                                     fault.what()));
  }
  device.clear();
}

std::set<std::string> FurtherChecks::varied_scalars() const {
  std::set<std::string> names;
  for (const InputSet& inputs : adopted_) {
    for (const auto& [name, value] : inputs.scalars) names.insert(name);
  }
  return names;
}

}  // namespace tilesmith
