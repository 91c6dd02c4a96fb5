#include "core/import/activations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace tilesmith::importing {
namespace {

/// The large ones tell relu from a clipped one.
constexpr std::array kProbes{-3e4, -9.0, -4.0, -2.7, -2.0, -1.1, -0.4, 0.0,
                             0.3,  1.2,  2.0,  2.7,  4.0,  9.0,  3e4};
using Curve = std::array<double, kProbes.size()>;

/// Constants that were rounded to f16 move a curve by nearly this much.
constexpr double kSameCurve = 1e-3;
constexpr std::size_t kMostNodes = 16;

double logistic(double x) {
  return 1 / (1 + std::exp(-x));
}

const std::map<std::string, double (*)(double)>& activations() {
  static const std::map<std::string, double (*)(double)> all{
      {"relu", [](double x) { return std::max(x, 0.0); }},
      {"tanh", [](double x) { return std::tanh(x); }},
      {"sigmoid", logistic},
      {"silu", [](double x) { return x * logistic(x); }},
      {"gelu", [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
      {"gelu_tanh", [](double x) {
         return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
       }}};
  return all;
}

/// An input that is left out is NaN, as is the result of a node that is none of these.
double apply_node(const Node& node, double a, double b, double c) {
  static const std::map<std::string, std::string> plain{
      {"Relu", "relu"}, {"Tanh", "tanh"}, {"Sigmoid", "sigmoid"}, {"com.microsoft.Gelu", "gelu"}};
  const std::string& op = node.op;
  if (plain.contains(op)) return activations().at(plain.at(op))(a);
  if (op == "Gelu") return activations().at(node.text("approximate", "") == "tanh" ? "gelu_tanh" : "gelu")(a);
  if (op == "Swish") return a * logistic(node.number("alpha", 1) * a);
  if (op == "Clip") return std::fmin(std::fmax(a, node.number("min", b)), node.number("max", c));
  if (op == "Erf") return std::erf(a);
  if (op == "Add") return a + b;
  if (op == "Mul") return a * b;
  if (op == "Div") return a / b;
  if (op == "Pow") return std::pow(a, b);
  return op == "Max" && node.inputs.size() == 2 ? std::max(a, b) : NAN;
}

std::optional<Curve> curve_of(const Network& network, const Node& node,
                              const std::map<std::string, Curve>& known) {
  std::array<Curve, 3> operands{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string name = node.input(i);
    if (known.contains(name)) {
      operands[i] = known.at(name);
    } else if (name.empty() || (network.is_constant(name) && count_of(*network.tensor(name).shape) == 1)) {
      operands[i].fill(name.empty() ? NAN : network.constant(name).values.front());
    } else {
      return std::nullopt;
    }
  }
  Curve curve{};
  for (std::size_t i = 0; i < curve.size(); ++i)
    curve[i] = apply_node(node, operands[0][i], operands[1][i], operands[2][i]);
  return std::ranges::any_of(curve, [](double y) { return std::isnan(y); }) ? std::nullopt
                                                                            : std::optional(curve);
}

/// Empty if it is none. The two forms of gelu are nearer than kSameCurve, so the nodes decide between them.
std::string activation_like(const Curve& curve, const std::vector<const Node*>& nodes) {
  const bool uses_tanh = std::ranges::any_of(
      nodes, [](const Node* node) { return node->op == "Tanh" || node->text("approximate", "") == "tanh"; });
  for (const auto& [name, function] : activations()) {
    bool matches = name != (uses_tanh ? "gelu" : "gelu_tanh");
    for (std::size_t i = 0; i < curve.size(); ++i) {
      const double expected = function(kProbes[i]);
      matches = matches && std::abs(curve[i] - expected) <= kSameCurve * std::max(1.0, std::abs(expected));
    }
    if (matches) return name;
  }
  return {};
}

}  // namespace

std::optional<ActivationMatch> match_activation(const Network& network, const std::string& input) {
  std::map<std::string, Curve> curves{{input, kProbes}};
  std::set<const Node*> waiting = network.readers(input);  // In the order of the graph.
  std::vector<const Node*> nodes;
  while (!waiting.empty() && !waiting.contains(nullptr) && nodes.size() < kMostNodes) {
    const Node* node = waiting.extract(waiting.begin()).value();
    const std::optional<Curve> curve = curve_of(network, *node, curves);
    if (!curve) break;
    nodes.push_back(node);
    const std::string name = waiting.empty() ? activation_like(*curve, nodes) : "";
    if (!name.empty()) return ActivationMatch{name, nodes, node->output()};
    curves[node->output()] = *curve;
    waiting.merge(std::set(network.readers(node->output())));
  }
  return std::nullopt;
}

}  // namespace tilesmith::importing
