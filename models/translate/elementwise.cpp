#include <cfloat>

#include "models/translate/translator.hpp"

namespace tilesmith::importing {
namespace {

using graph::call;

TensorId apply_to_inputs(Translator& t, const Formula& formula) {
  std::vector<TensorId> inputs;
  for (std::size_t place = 0; place < t.node.inputs.size(); ++place)
    inputs.push_back(t.broadcast_input(place));
  return t.build.pointwise(formula, inputs);
}

/// Of any number of inputs, two at a time.
TensorId combine(Translator& t, const std::string& op) {
  TensorId all = t.broadcast_input(0);
  for (std::size_t place = 1; place < t.node.inputs.size(); ++place)
    all = t.build.pointwise(call(op, Formula::input(0), Formula::input(1)), {all, t.broadcast_input(place)});
  return all;
}

TensorId clip(Translator& t) {
  const Formula x = Formula::input(0);
  TensorId clipped = t.input(0);
  for (const auto& [place, attribute, op] : {std::tuple(1, "min", "max"), std::tuple(2, "max", "min")}) {
    if (!t.has(place) && !t.node.numbers.contains(attribute)) continue;
    const TensorId bound = t.has(place)
                               ? t.broadcast_input(place)
                               : t.build.constant({{}, {static_cast<float>(t.node.number(attribute, 0))}});
    const Array* known = t.build.values(bound);
    if (known != nullptr && known->values.size() == 1 &&
        (place == 1 ? -known->values[0] : known->values[0]) >= FLT_MAX)
      continue;
    clipped = t.build.pointwise(call(op, x, Formula::input(1)), {clipped, bound});
  }
  return clipped;
}

TensorId power(Translator& t) {
  const Formula x = Formula::input(0);
  const Array* exponent = t.build.values(t.input(1));
  const auto is = [&](float value) { return exponent != nullptr && exponent->values == std::vector{value}; };
  return apply_to_inputs(t, is(2)     ? x * x
                            : is(3)   ? x * x * x
                            : is(0.5) ? call("sqrt", x)
                                      : call("**", x, Formula::input(1)));
}

TensorId cast(Translator& t) {
  const Tensor &from = t.items.network().tensor(t.node.input(0)),
               &to = t.items.network().tensor(t.node.output());
  if (to.other_type == "bool") return t.build.pointwise(call("!=", Formula::input(0), 0), {t.input(0)});
  const bool is_wide = to.other_type == "i32" || to.other_type == "i64";
  if (!from.other_type.empty() && (is_wide || from.other_type == to.other_type)) return t.input(0);
  if (const Formula x = Formula::input(0); is_wide && t.build.values(t.input(0)) != nullptr)
    return t.build.pointwise(call("if", call("<", x, 0), call("ceil", x), call("floor", x)), {t.input(0)});
  if (to.dtype.empty()) throw LeftAlone("it gives integers or doubles, and the plugins compute in f32");
  return t.build.convert(t.input(0));
}

TensorId triangle(Translator& t) {
  t.axes_from(-2);
  const Shape sides = t.shape(0);
  const std::int64_t rows = sides[sides.size() - 2], columns = sides.back();
  const double edge = t.has(1) ? t.numbers(1, "").at(0) : 0;
  Array is_kept{{rows + columns - 1}, {}};  // For each diagonal.
  for (std::int64_t diagonal = 1 - rows; diagonal < columns; ++diagonal) {
    const double beyond = static_cast<double>(diagonal) - edge;
    is_kept.values.push_back((t.node.number("upper", 1) != 0 ? beyond >= 0 : beyond <= 0) ? 1 : 0);
  }
  return t.build.pointwise(
      call("if", Formula::input(0), Formula::input(1), 0),
      {t.build.view(t.build.constant(std::move(is_kept)), {{rows, columns}, {-1, 1}, rows - 1}), t.input(0)});
}

}  // namespace

Rules elementwise_rules() {
  const Formula x = Formula::input(0), y = Formula::input(1);
  const auto leaky = [x](const Formula& below) { return call("relu", x) + below; };
  const Formula negative = call("min", x, 0), decay = call("exp", negative) - 1;
  const std::map<std::string, Formula> fixed{
      {"Add", x + y},
      {"Sub", x - y},
      {"Mul", x * y},
      {"Div", x / y},
      {"Neg", -1 * x},
      {"Reciprocal", 1 / x},
      {"Abs", call("abs", x)},
      {"Exp", call("exp", x)},
      {"Log", call("log", x)},
      {"Sqrt", call("sqrt", x)},
      {"Erf", call("erf", x)},
      {"Floor", call("floor", x)},
      {"Ceil", call("ceil", x)},
      {"Round", call("round", x)},
      {"Sin", call("sin", x)},
      {"Cos", call("cos", x)},
      {"Sign", call(">", x, 0) - call("<", x, 0)},
      {"Relu", call("relu", x)},
      {"Sigmoid", call("sigmoid", x)},
      {"Tanh", call("tanh", x)},
      {"HardSwish", call("hardswish", x)},
      {"Mish", call("mish", x)},
      {"com.microsoft.Gelu", call("gelu", x)},
      {"PRelu", leaky(y * negative)},
      {"Softplus", leaky(call("log", 1 + call("exp", -1 * call("abs", x))))},
      {"Softsign", x / (1 + call("abs", x))},
      {"Equal", call("==", x, y)},
      {"Less", call("<", x, y)},
      {"LessOrEqual", call("<=", x, y)},
      {"Greater", call(">", x, y)},
      {"GreaterOrEqual", call(">=", x, y)},
      {"IsNaN", call("!=", x, x)},
      {"Not", 1 - x},
      {"And", x * y},
      {"Or", call("max", x, y)},
      {"Xor", call("!=", x, y)},
      {"Where", call("if", x, y, Formula::input(2))}};
  const std::map<std::string, std::function<Formula(const Node&)>> with_attributes{
      {"Gelu",
       [=](const Node& node) {
         return call(node.text("approximate", "") == "tanh" ? "gelu_tanh" : "gelu", x);
       }},
      {"Swish", [=](const Node& node) { return x * call("sigmoid", node.number("alpha", 1) * x); }},
      {"LeakyRelu", [=](const Node& node) { return leaky(node.number("alpha", 0.01) * negative); }},
      {"Elu", [=](const Node& node) { return leaky(node.number("alpha", 1) * decay); }},
      {"Selu",
       [=](const Node& node) {
         return node.number("gamma", 1.05070102214813232) *
                leaky(node.number("alpha", 1.67326319217681885) * decay);
       }},
      {"Celu",
       [=](const Node& node) {
         return leaky(
             call("min", node.number("alpha", 1) * (call("exp", negative / node.number("alpha", 1)) - 1), 0));
       }},
      {"ThresholdedRelu",
       [=](const Node& node) { return call("if", call(">", x, node.number("alpha", 1)), x, 0); }},
      {"HardSigmoid", [=](const Node& node) {
         return call("min", call("relu", node.number("alpha", 0.2) * x + node.number("beta", 0.5)), 1);
       }}};

  Rules rules{{"Clip", clip},
              {"Pow", power},
              {"Trilu", triangle},
              {"Cast", cast},
              {"CastLike", cast},
              {"Min", [](Translator& t) { return combine(t, "min"); }},
              {"Max", [](Translator& t) { return combine(t, "max"); }},
              {"Sum", [](Translator& t) { return combine(t, "+"); }},
              {"Mean", [x](Translator& t) {
                 return t.build.pointwise(x / static_cast<double>(t.node.inputs.size()), {combine(t, "+")});
               }}};
  for (const auto& each : fixed)
    rules[each.first] = [formula = each.second](Translator& t) { return apply_to_inputs(t, formula); };
  for (const auto& each : with_attributes)
    rules[each.first] = [formula_of = each.second](Translator& t) {
      return apply_to_inputs(t, formula_of(t.node));
    };
  return rules;
}

}  // namespace tilesmith::importing
