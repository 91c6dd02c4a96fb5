#include "search/gpu/served_sizes.hpp"

#include <algorithm>

namespace tilesmith {
namespace {

Residual infix(Residual a, const char* operation, Residual b) {
  return {.kind = Residual::Kind::infix, .name = operation, .operands = {std::move(a), std::move(b)}};
}

Residual compared(const std::string& variable, const char* operation, std::int64_t number) {
  return infix({.kind = Residual::Kind::variable, .name = variable}, operation, {.value = number});
}

std::vector<Need> size_needs(const Description& family, const Placing& placing, bool is_from_plugin,
                             const std::string& size, const std::string& length) {
  if (!placing.serves_other_sizes || family.set_up_follows_size()) {
    std::vector<Need> needs{{compared(size, "==", family.size)}};
    if (family.length) needs.push_back({compared(length, "==", family.length->tuned)});
    return needs;
  }
  // The layers of a run without `largest_size` could not say `any_size` yet.
  const bool is_vouched_for = family.any_size || (is_from_plugin && !placing.largest_size);
  const bool has_end = !(is_vouched_for && placing.serves_larger_sizes) && placing.largest_size != INT64_MAX;
  std::vector<Need> needs;
  if (placing.least_size > 1) needs.push_back({compared(size, ">=", placing.least_size)});
  if (has_end) needs.push_back({compared(size, "<=", placing.largest_size.value_or(family.size))});
  if (has_end && family.length) {  // The largest size was checked at the tuned length.
    const auto variable = [](const std::string& name) {
      return Residual{.kind = Residual::Kind::variable, .name = name};
    };
    const double most = static_cast<double>(placing.largest_size.value_or(family.size)) *
                        static_cast<double>(family.length->tuned);
    const auto tokens = std::max(static_cast<std::int64_t>(std::min(most, 0x1p62)), family.length->most);
    needs.push_back({infix(infix(variable(size), "*", variable(length)), "<=", {.value = tokens})});
  }
  if (has_end || is_from_plugin || bounds_size(family, placing)) return needs;

  // It may index with int.
  const std::vector<Value> variables = family.variables(placing.candidate->values);
  const Plan tuned = family.kernel.plan(variables);
  for (const ArgumentRule& arg : family.kernel.args) {
    const bool grows = std::ranges::any_of(arg.shape, [&](const Formula& side) {
      return family.follows_size(side) || family.follows_length(side);
    });
    if (!grows || tuned.find_buffer(arg.name)->count() > INT32_MAX) continue;
    Residual count = arg.shape.front().specialize(variables, unknowns_of(family, size, length));
    for (std::size_t axis = 1; axis < arg.shape.size(); ++axis)
      count = infix(count, "*", arg.shape[axis].specialize(variables, unknowns_of(family, size, length)));
    needs.push_back({infix(count, "<=", {.value = INT32_MAX}), "fewer than 2**31 elements in " + arg.name});
  }
  return needs;
}

}  // namespace

Unknowns unknowns_of(const Description& family, const std::string& size, const std::string& length) {
  Unknowns unknowns{{family.params.size() + 2, "alignment"}};
  if (family.length) unknowns[family.params.size() + 1] = length;
  if (family.dynamic) unknowns[family.params.size()] = size;
  return unknowns;
}

std::vector<Need> needs_of(const Description& family, const Placing& placing, bool is_from_plugin,
                           const std::string& size, const std::string& length) {
  std::vector<Need> needs;
  const Assignment& values = placing.candidate->values;
  for (const Rule& rule : family.valid_when) {
    const Residual condition =
        rule.formula.specialize(family.variables(values), unknowns_of(family, size, length));
    if (!condition.is_constant()) needs.push_back({condition});
    if (condition.is_constant() && !condition.value.truthy()) needs.push_back({{.value = false}});
  }
  if (placing.alignment > family.claimed_alignment(values).value_or(1)) {
    needs.push_back({compared("alignment", ">=", placing.alignment)});
  } else if (placing.alignment > 1) {  // The claim holds at the tuned size, and may be weaker at others.
    needs.push_back({compared("alignment", ">=", placing.alignment), ""});
  }
  if (family.dynamic)
    std::ranges::move(size_needs(family, placing, is_from_plugin, size, length), std::back_inserter(needs));
  return needs;
}

// It must refuse a run of vast sizes, and a vast multiple.
bool bounds_size(const Description& family, const Placing& placing) {
  constexpr std::int64_t kVast = std::int64_t{1} << 48, kRun = 4096;
  const auto allows = [&](std::int64_t size) { return family.is_valid_at(placing.candidate->values, size); };
  for (std::int64_t size = kVast; size < kVast + kRun; ++size) {
    if (allows(size)) return false;
  }
  return !allows(round_up(kVast, family.size));
}

}  // namespace tilesmith
