#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "models/functions.hpp"
#include "models/rounding.hpp"
#include "models/site.hpp"

namespace tilesmith::importing {
namespace {

/// The large ones tell relu from a clipped one.
constexpr std::array kProbes{-3e4, -9.0, -4.0, -2.7, -2.0, -1.1, -0.4, 0.0,
                             0.3,  1.2,  2.0,  2.7,  4.0,  9.0,  3e4};
using Curve = std::array<double, kProbes.size()>;

/// Curves are computed in double from exact constants, so only its rounding can part equal ones.
constexpr double kSameCurve = 1e-12;
constexpr std::size_t kMostNodes = 16;

/// The exact constant of an activation that `value` stands for, in a tensor of this type. It must be that
/// constant rounded to the type, perhaps from six or more decimal digits, as source code spells it.
std::optional<double> meant_by(double value, const std::string& dtype) {
  if (value >= largest_in(dtype)) return HUGE_VAL;  // A Clip's way to have no maximum.
  const double root = std::numbers::sqrt2, slope = std::sqrt(2 / std::numbers::pi), cubic = 0.044715;
  for (const double exact : {0.0, 0.5, 1.0, 2.0, 3.0, 6.0, 1.0 / 6, 0.01, 1.702, root, 1 / root, cubic, slope,
                             slope * cubic, 2 * slope, 2 * slope * cubic}) {
    if (rounded_to(dtype, exact) == value) return exact;
    for (double scale = 1e6 / std::pow(10, std::ceil(std::log10(exact))); exact > 0 && scale < 1e11;
         scale *= 10) {
      if (rounded_to(dtype, std::round(exact * scale) / scale) == value) return exact;
    }
  }
  return std::nullopt;
}

/// An input that is left out is NaN, as is the result of a node that is none of these.
double apply_node(const Node& node, double a, double b, double c) {
  static const std::map<std::string, std::string> plain{
      {"Relu", "relu"},           {"Tanh", "tanh"}, {"Sigmoid", "sigmoid"},
      {"HardSwish", "hardswish"}, {"Mish", "mish"}, {"com.microsoft.Gelu", "gelu"}};
  const std::string& op = node.op;
  if (plain.contains(op)) return activations().at(plain.at(op))(a);
  if (op == "Gelu") return activations().at(node.text("approximate", "") == "tanh" ? "gelu_tanh" : "gelu")(a);
  if (op == "Swish") return a * logistic(b * a);
  if (op == "LeakyRelu") return a < 0 ? b * a : a;
  if (op == "HardSigmoid") return std::clamp(b * a + c, 0.0, 1.0);
  if (op == "Softplus") return softplus(a);
  if (op == "Clip") return std::fmin(std::fmax(a, b), c);
  if (op == "Erf") return std::erf(a);
  if (op == "Add") return a + b;
  if (op == "Mul") return a * b;
  if (op == "Div") return a / b;
  if (op == "Pow") return std::pow(a, b);
  if (op == "Min" && node.inputs.size() == 2) return std::min(a, b);
  return op == "Max" && node.inputs.size() == 2 ? std::max(a, b) : NAN;
}

/// The value of a node's input, if that is a constant that leaves the `shape` of what it is combined with.
/// The attributes alpha and beta count as the second and third inputs.
std::optional<double> scalar_input(const Network& network, const Node& node, std::size_t place,
                                   const Shape& shape) {
  static const std::map<std::pair<std::string, std::size_t>, float> defaults{
      {{"Swish", 1}, 1}, {{"LeakyRelu", 1}, 0.01F}, {{"HardSigmoid", 1}, 0.2F}, {{"HardSigmoid", 2}, 0.5F}};
  if (const auto found = defaults.find({node.op, place}); found != defaults.end())
    return node.number(place == 1 ? "alpha" : "beta", found->second);
  const std::string name = node.input(place), bound = place == 1 ? "min" : "max";
  // Before opset 11, a Clip's bounds were attributes.
  if (node.op == "Clip" && place > 0 && node.numbers.contains(bound)) return node.number(bound, NAN);
  if (!network.is_constant(name)) return std::nullopt;
  const Shape& own = *network.tensor(name).shape;
  if (count_of(own) != 1 || own.size() > shape.size()) return std::nullopt;
  return network.constant(name).values.front();
}

std::optional<Curve> curve_of(const Network& network, const Node& node, const Shape& shape,
                              const std::map<std::string, Curve>& known,
                              std::map<const Node*, std::string>& refused) {
  if (!node.fault.empty()) return std::nullopt;
  std::array<Curve, 3> operands{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string name = node.input(i);
    if (known.contains(name)) {
      operands[i] = known.at(name);
    } else if (const auto value = scalar_input(network, node, i, shape)) {
      const auto exact = meant_by(*value, name.empty() ? "f32" : network.tensor(name).dtype);
      if (!exact) {
        refused.emplace(
            &node, fmt::format("no activation of a layer has its constant {}", static_cast<float>(*value)));
        return std::nullopt;
      }
      operands[i].fill(*exact);
    } else if (name.empty()) {
      operands[i].fill(NAN);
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

/// Empty if it is none.
std::string activation_like(const Curve& curve) {
  for (const auto& [name, function] : activations()) {
    bool matches = true;
    for (std::size_t i = 0; i < curve.size(); ++i) {
      const double expected = function(kProbes[i]);
      matches = matches && std::abs(curve[i] - expected) <= kSameCurve * std::max(1.0, std::abs(expected));
    }
    if (matches) return name;
  }
  return {};
}

}  // namespace

std::optional<ActivationMatch> match_activation(const Network& network, const std::string& input,
                                                std::map<const Node*, std::string>& refused) {
  std::map<std::string, Curve> curves{{input, kProbes}};
  std::set<const Node*> waiting = network.readers(input);  // In the order of the graph.
  std::vector<const Node*> nodes;
  while (!waiting.empty() && !waiting.contains(nullptr) && nodes.size() < kMostNodes) {
    const Node* node = waiting.extract(waiting.begin()).value();
    const std::optional<Curve> curve =
        curve_of(network, *node, *network.tensor(input).shape, curves, refused);
    if (!curve) break;
    nodes.push_back(node);
    const std::string name = waiting.empty() ? activation_like(*curve) : "";
    if (!name.empty()) return ActivationMatch{name, nodes, node->output(), std::ranges::is_sorted(*curve)};
    curves[node->output()] = *curve;
    waiting.merge(std::set(network.readers(node->output())));
  }
  return std::nullopt;
}

}  // namespace tilesmith::importing
