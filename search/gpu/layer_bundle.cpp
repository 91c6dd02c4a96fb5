#include "search/gpu/layer_bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>

#include "core/base/lists.hpp"
#include "core/kernel/argument_fit.hpp"

namespace tilesmith {
namespace {

/// True if a call at size 0 has nothing to write.
bool is_idle_at_zero(const Description& family) {
  try {
    return std::ranges::none_of(
        family.kernel.shared_buffers(family.variables(family.first_values(), 0)),
        [](const Buffer& buffer) { return buffer.role == Role::out && buffer.count() > 0; });
  } catch (const InputError&) {
    return false;
  }
}

/// As the scalar's type holds it, so that a caller's 0.7f is within a range that starts at 0.7.
runtime::Number as_held(DataType type, const Formula& formula) {
  return formula.evaluate({}, [type](const Value& value) -> runtime::Number {
    if (!is_floating(type) && !value.is_float()) return value.as_integer();
    const double real = value.as_number();
    return type == DataType::f32 && std::abs(real) <= FLT_MAX ? static_cast<float>(real) : real;
  });
}

}  // namespace

TunedProblem shaped_like_winner(TunedProblem problem) {
  if (problem.result.finalists.empty() || problem.result.is_composite() || problem.families.size() != 1 ||
      !problem.families.front().has_shaped_output())
    return problem;
  Description& family = problem.families.front();
  const Candidate& winner = *problem.result.finalists.front().candidate;
  const Description all = family;
  // A recording may have the parameters in another order.
  family = all.shaped_like(transformed(all.params, [&](const Parameter& param) {
    return winner.values.at(index_in(winner.names, param.name));
  }));
  if (all.portable && all.shaped_like(*all.portable).first_values() != family.first_values()) {
    family.portable.reset();
    problem.result.portable.reset();
  }
  if (all.fallback && all.shaped_like(*all.fallback).first_values() != family.first_values()) {
    family.fallback.reset();
    problem.result.fallback.reset();
  }
  return problem;
}

runtime::LayerInfo describe_layer(const Description& family) {
  runtime::LayerInfo layer{.is_idle_at_zero = is_idle_at_zero(family),
                           .max_length = family.length ? family.length->most : 1};
  Terms terms(layer.formulas);
  const std::vector<Value> variables = family.variables(family.first_values());
  for (const ArgumentRule& arg : family.kernel.args) {
    if (!arg.runtime && (!arg.is_buffer() || is_scratch(arg.role))) continue;
    const Unknowns unknowns = arg.weights ? Unknowns() : unknowns_of(family, "n");
    std::vector<runtime::Term> sides;
    for (const Formula& side : arg.shape) sides.push_back(terms.of(side.specialize(variables, unknowns)));
    (arg.weights ? layer.weights : layer.inputs)
        .push_back({.name = arg.name,
                    .element_bytes = static_cast<std::uint32_t>(size_of(arg.type)),
                    .is_scalar = arg.runtime,
                    .is_written = is_output(arg.role),
                    .bytes = terms.product(arg.runtime ? 0 : size_of(arg.type), sides),
                    .format = format_of(arg.type)});
  }
  return layer;
}

runtime::Kernel lower_winner(const runtime::LayerInfo& layer, const Description& family,
                             const Placing& placing, bool is_from_plugin, const Binary& binary) {
  using Kind = runtime::Source::Kind;
  const std::vector<Value> variables = family.variables(placing.candidate->values);
  Lowering lowering{family.kernel, variables, unknowns_of(family, "n")};
  for (std::size_t place = 0; place < family.kernel.args.size(); ++place) {
    const ArgumentRule& arg = family.kernel.args[place];
    if (!arg.runtime && (!arg.is_buffer() || is_scratch(arg.role))) continue;
    const std::vector<runtime::Operand>& operands = arg.weights ? layer.weights : layer.inputs;
    const auto found = std::ranges::find(operands, arg.name, &runtime::Operand::name);
    if (found == operands.end())
      throw Error(fmt::format("{} and the other families disagree on '{}'", family.name, arg.name));
    lowering.sources[place] = {arg.weights ? Kind::weight : Kind::input,
                               static_cast<std::size_t>(found - operands.begin())};
  }
  for (const Need& need : needs_of(family, placing, is_from_plugin, "n"))
    lowering.conditions.push_back(need.condition);
  return lower(std::move(lowering), fitted(family.kernel.plan(variables), binary));
}

runtime::Kernel& add_stored_kernel(runtime::LayerInfo& layer, const TunedProblem& problem,
                                   const Placing& placing, const Binary& binary) {
  layer.is_stateless = layer.is_stateless && !writes_variables(binary);
  runtime::Kernel kernel =
      lower_winner(layer, problem.family_of(placing), placing, !problem.result.plugin.empty(), binary);
  kernel.cubin = image_of(*placing.plan, binary, problem.result.device.arch);
  return layer.kernels.emplace_back(std::move(kernel));
}

void limit_scalars(runtime::LayerInfo& layer, const Description& family,
                   const std::set<std::string>& varied) {
  for (const ArgumentRule& arg : family.kernel.args) {
    const auto scalar = std::ranges::find(layer.inputs, arg.name, &runtime::Operand::name);
    const bool is_pinned = !varied.contains(arg.name);
    if (!arg.runtime || scalar == layer.inputs.end() || (!is_pinned && !arg.has_range)) continue;
    const runtime::Number low = as_held(arg.type, is_pinned ? *arg.value : arg.low);
    const runtime::Number high = as_held(arg.type, is_pinned ? *arg.value : arg.high);
    scalar->low = scalar->is_limited ? max(low, scalar->low) : low;
    scalar->high = scalar->is_limited ? min(high, scalar->high) : high;
    scalar->is_limited = true;
  }
}

bool writes_variables(const Binary& binary) {
  return std::ranges::any_of(binary.kernels, [](const auto& entry) {
    return std::ranges::any_of(entry.second.variables, &VariableUse::is_written);
  });
}

}  // namespace tilesmith
