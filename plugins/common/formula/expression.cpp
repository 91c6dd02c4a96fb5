#include "plugins/common/formula/expression.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

#include <map>

namespace tilesmith::plugin::formula {
namespace {

/// Patterns for an operation's code.
struct Spelling {
  std::string narrow, wide;  ///< In f32 and in f64.
  /// In f32 and rounded correctly, with nothing fused into it. Empty if only f64 can give that.
  std::string strict;
};

Spelling spelling_of(const Node& node) {
  const auto exact = [](const char* narrow, const char* wide) { return Spelling{narrow, wide, narrow}; };
  static const std::map<Op, Spelling> spellings = {
      {Op::add, {"({} + {})", "({} + {})", "__fadd_rn({}, {})"}},
      {Op::subtract, {"({} - {})", "({} - {})", "__fsub_rn({}, {})"}},
      {Op::multiply, {"({} * {})", "({} * {})", "__fmul_rn({}, {})"}},
      {Op::divide, {"({} / {})", "({} / {})", "__fdiv_rn({}, {})"}},
      {Op::sqrt, {"sqrtf({})", "sqrt({})", "__fsqrt_rn({})"}},
      {Op::negate, exact("(-{})", "(-{})")},
      {Op::less, exact("float({} < {})", "double({} < {})")},
      {Op::less_equal, exact("float({} <= {})", "double({} <= {})")},
      {Op::equal, exact("float({} == {})", "double({} == {})")},
      {Op::not_equal, exact("float({} != {})", "double({} != {})")},
      {Op::select, exact("({} != 0 ? {} : {})", "({} != 0 ? {} : {})")},
      {Op::abs, exact("fabsf({})", "fabs({})")},
      {Op::min, exact("formula::least({}, {})", "formula::wide::least({}, {})")},
      {Op::max, exact("formula::most({}, {})", "formula::wide::most({}, {})")},
      {Op::floor, exact("floorf({})", "floor({})")},
      {Op::ceil, exact("ceilf({})", "ceil({})")},
      {Op::round, exact("rintf({})", "rint({})")},
      {Op::power, {"powf({}, {})", "pow({}, {})"}},
      {Op::exp, {"expf({})", "exp({})"}},
      {Op::log, {"logf({})", "log({})"}},
      {Op::rsqrt, {"rsqrtf({})", "(1 / sqrt({}))"}},
      {Op::erf, {"erff({})", "erf({})"}},
      {Op::sin, {"sinf({})", "sin({})"}},
      {Op::cos, {"cosf({})", "cos({})"}}};
  if (node.op == Op::activation) {
    const std::string call = fmt::format("<activation::Activation::{}>({{}})", name_of(node.activation));
    const std::string narrow = "formula::activated" + call;
    return {narrow, "formula::wide::activate" + call,
            has_trait(node.activation, Trait::keeps_integers) ? narrow : ""};
  }
  Spelling spelling = spellings.at(node.op);
  if (node.operands.back().op == Op::number) {
    const float number = node.operands.back().number;
    if (node.op == Op::power && std::abs(number) <= 16 && number == std::floor(number))
      spelling.narrow = fmt::format("formula::power<{}>({{}})", static_cast<int>(number));
    if (node.op == Op::divide && std::isnormal(1 / number))
      spelling.narrow = fmt::format("({{}} * {:.8e}f)", 1 / number);
  }
  return spelling;
}

/// With `is_strict`, both kinds of code give the f32 that is nearest to each step's result.
std::string code_of(const Node& node, const std::vector<std::string>& variables, bool is_wide,
                    bool is_strict) {
  const auto stepped = [&](const std::string& code) {
    return is_wide && is_strict ? "formula::wide::as_f32(" + code + ")" : code;
  };
  if (node.op == Op::number)
    return is_wide ? fmt::format("({:.16e})", double{node.number}) : fmt::format("({:.8e}f)", node.number);
  if (node.op == Op::variable)
    return stepped(fmt::format("{}({})", is_wide ? "double" : "float", variables.at(node.variable)));

  const Spelling spelling = spelling_of(node);
  const bool widens = !is_wide && is_strict && spelling.strict.empty();
  fmt::dynamic_format_arg_store<fmt::format_context> operands;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    const std::string code = code_of(node.operands[i], variables, is_wide, is_strict || decides(node, i));
    operands.push_back(widens ? "double(" + code + ")" : code);
  }
  if (widens) return "float(" + fmt::vformat(spelling.wide, operands) + ")";
  return stepped(fmt::vformat(is_wide     ? spelling.wide
                              : is_strict ? spelling.strict
                                          : spelling.narrow,
                              operands));
}

template <class Predicate>
std::int64_t count_nodes(const Node& node, const Predicate& counts) {
  std::int64_t count = counts(node) ? 1 : 0;
  for (const Node& operand : node.operands) count += count_nodes(operand, counts);
  return count;
}

}  // namespace

bool Expression::uses(std::size_t variable) const {
  return count_nodes(root_, [&](const Node& n) { return n.op == Op::variable && n.variable == variable; }) !=
         0;
}

std::optional<std::size_t> Expression::lone_variable() const {
  return root_.op == Op::variable ? std::optional(root_.variable) : std::nullopt;
}

std::int64_t Expression::operations() const {
  return count_nodes(root_, [](const Node& node) { return !node.operands.empty(); });
}

std::string Expression::kernel_code(const std::vector<std::string>& spellings) const {
  return "(" + code_of(root_, spellings, /*is_wide=*/false, /*is_strict=*/false) + ")";
}

std::string Expression::reference_code(const std::vector<std::string>& spellings) const {
  return "(" + code_of(root_, spellings, /*is_wide=*/true, /*is_strict=*/false) + ")";
}

}  // namespace tilesmith::plugin::formula
