#include "reports/export/signature.hpp"

#include <fmt/format.h>

#include "core/config/network_state.hpp"
#include "reports/export/code_text.hpp"

namespace tilesmith::exports {

Layer signature_of(const Description& family) {
  Layer layer;
  Namer namer;
  Unknowns unknowns;
  if (family.dynamic) unknowns[family.params.size()] = layer.size = namer(*family.dynamic);
  if (family.length) {
    unknowns[family.params.size() + 1] = layer.length = namer(family.length->name);
    layer.max_length = family.length->most;
  }
  const std::vector<Value> variables = family.variables(family.first_values());
  for (const ArgumentRule& arg : family.kernel.args) {
    if (arg.value && !arg.runtime) {
      if (is_floating(arg.type) && arg.value->variables().empty())
        layer.fixed.push_back(fmt::format("{} = {}", arg.name, arg.value->number({})));
    } else if (arg.runtime || (arg.is_buffer() && !is_scratch(arg.role))) {
      Parameter parameter{arg.name, namer(arg.name), arg.type, arg.runtime, arg.role, {}, arg.view};
      for (const Formula& side : arg.shape)
        parameter.shape.push_back(side.specialize(variables, arg.weights ? Unknowns{} : unknowns));
      (arg.weights ? layer.weights : layer.inputs).push_back(std::move(parameter));
    }
  }
  return layer;
}

Network signature_of(const NetworkProblem& problem) {
  Network network;
  Namer namer;
  if (!has_state(problem)) network.size = namer("batch");
  if (problem.has_length()) network.length = namer("length");
  network.max_length = problem.max_length;
  network.ports = problem.ports();
  network.stored = problem.weights;
  for (const Buffer& port : network.ports) {
    Parameter parameter{.name = port.name, .id = namer(port.name), .type = port.type, .role = port.role};
    if (!network.size.empty())
      parameter.shape.push_back({.kind = Residual::Kind::variable, .name = network.size});
    for (const std::int64_t side : port.shape) parameter.shape.push_back({.value = Value(side)});
    if (problem.per_token.contains(network.inputs.size()))
      parameter.shape[1] = {.kind = Residual::Kind::variable, .name = network.length};
    for (std::size_t axis = 0; axis < parameter.shape.size(); ++axis) parameter.view.push_back(axis);
    network.inputs.push_back(std::move(parameter));
  }
  return network;
}

std::string outline_of(const Signature& signature) {
  std::string text = fmt::format("{} {} {}", signature.size, signature.length, signature.max_length);
  for (const auto* parameters : {&signature.weights, &signature.inputs}) {
    for (const Parameter& parameter : *parameters) {
      text += fmt::format("\n{} {} {}", parameter.name, name_of(parameter.type), name_of(parameter.role));
      for (const Residual& side : parameter.shape) text += ", " + python_expression(side);
    }
    text += "\n";
  }
  return text;
}

}  // namespace tilesmith::exports
