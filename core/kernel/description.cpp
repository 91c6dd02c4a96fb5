#include "core/kernel/description.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/base/serialize.hpp"

namespace tilesmith {
namespace {

/// Two roundings to the output type, plus the noise of adding `terms` numbers in another order.
Tolerance default_tolerance(DataType type, const std::string& precision, double terms) {
  if (!is_floating(type)) return {};
  const double summed_in = unit_roundoff(type == DataType::f64 ? DataType::f64 : DataType::f32);
  const double noise = 16 * summed_in * std::sqrt(std::max(terms, 1.0));
  const double operand_noise = precision == "tf32" ? 0x1p-7 : 2 * unit_roundoff(type);
  return {.rtol = 4 * unit_roundoff(type) + noise, .rms_share = noise + operand_noise};
}

}  // namespace

TILESMITH_JSON_ENUM(Evidence)

std::vector<Value> Description::variables(const Assignment& values, std::int64_t at_size) const {
  std::vector<Value> all = values;
  all.emplace_back(at_size);
  all.emplace_back(tuned_length());
  all.emplace_back(kBufferAlignment);
  return all;
}

Description Description::at_length(std::int64_t other) const {
  Description moved = *this;
  if (moved.length) moved.length->tuned = other;
  return moved;
}

Assignment Description::first_values() const {
  return transformed(params, [](const Parameter& param) { return param.values.front(); });
}

bool Description::has_shaped_output() const {
  return std::ranges::any_of(kernel.args, [](const ArgumentRule& arg) { return arg.combine.has_value(); });
}

Description Description::shaped_like(const Assignment& values) const {
  Description narrowed = *this;
  for (const ArgumentRule& arg : kernel.args) {
    if (!arg.combine) continue;
    for (const Formula& side : arg.shape) {
      for (const std::size_t place : side.variables()) {
        if (place < params.size()) narrowed.params[place].values = {values[place]};
      }
    }
  }
  return narrowed;
}

bool Description::is_valid_at(const Assignment& values, std::int64_t at_size, std::int64_t alignment) const {
  std::vector<Value> all = variables(values, at_size);
  all.back() = alignment;
  try {
    return std::ranges::all_of(valid_when, [&](const Rule& rule) { return rule.formula.holds(all); });
  } catch (const InputError&) {
    if (at_size == size && alignment == kBufferAlignment) throw;
    return false;  // Such as `n // 4` as a divisor, at a size of 1.
  }
}

std::optional<std::int64_t> Description::claimed_alignment(const Assignment& values) const {
  const auto reads_alignment = [this](const Rule& rule) { return rule.formula.reads(params.size() + 2); };
  if (std::ranges::none_of(valid_when, reads_alignment)) return std::nullopt;
  std::int64_t alignment = 1;
  while (alignment < kBufferAlignment && !is_valid_at(values, size, alignment)) alignment *= 2;
  return alignment;
}

bool Description::is_tied_to_size() const {
  const auto follows = [this](const Formula& side) { return follows_size(side) || follows_length(side); };
  return !expected.empty() || std::ranges::any_of(kernel.args, [&](const ArgumentRule& arg) {
    return inputs.contains(arg.name) && std::ranges::any_of(arg.shape, follows);
  });
}

bool Description::set_up_follows_size() const {
  const auto follows = [this](const Formula& formula) {
    return follows_size(formula) || follows_length(formula);
  };
  const auto any_follows = [&](const std::vector<Formula>& formulas) {
    return std::ranges::any_of(formulas, follows);
  };
  const auto launch_follows = [&](const LaunchRule& rule) {
    return any_follows(rule.grid) || any_follows(rule.block) || any_follows(rule.cluster) ||
           follows(rule.shared_memory) || std::ranges::any_of(rule.args, [&](std::size_t place) {
             return kernel.args[place].value && follows(*kernel.args[place].value);
           });
  };
  return std::ranges::any_of(kernel.prepare, launch_follows) ||
         std::ranges::any_of(kernel.args, [&](const ArgumentRule& arg) {
           return (arg.weights || arg.role == Role::packed) && any_follows(arg.shape);
         });
}

Assignment Description::reference_values(const Assignment& first_candidate) const {
  Assignment values = default_params.value_or(portable.value_or(stand_in.value_or(first_candidate)));
  for (const auto& [place, value] : reference_params) values[place] = value;
  return values;
}

Workload Description::workload(const Assignment& reference_values, std::int64_t at_size,
                               CacheMode cache) const {
  const std::vector<Value> all = variables(reference_values, at_size);
  Workload made{.buffers = kernel.shared_buffers(all),
                .reference = evidence == Evidence::files ? Plan{.buffers = kernel.shared_buffers(all)}
                                                         : reference.plan(all),
                .inputs = inputs,
                .expected = expected,
                .exact = exact,
                .cache = cache};
  for (const Buffer& buffer : made.buffers) {
    if (!is_output(buffer.role)) continue;
    Tolerance tolerance = default_tolerance(find_in(kernel.args, buffer.name, &ArgumentRule::name)->type,
                                            precision, sum_length.number(all));
    if (rtol) tolerance.rtol = rtol->number(all);
    if (atol) tolerance = {.rtol = tolerance.rtol, .atol = atol_gain * atol->number(all)};
    made.tolerances[buffer.name] = tolerance;
  }
  return made;
}

}  // namespace tilesmith
