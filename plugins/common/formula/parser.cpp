#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "plugins/common/formula/expression.hpp"
#include "plugins/common/sdk/keys.hpp"

namespace tilesmith::plugin::formula {
namespace {

constexpr std::size_t most_characters = 4096;
constexpr int most_operations = 512, most_levels = 64;

/// Those of one argument.
const std::map<std::string, Node>& unary_functions() {
  static const std::map<std::string, Node> functions = [] {
    std::map<std::string, Node> all = {{"abs", {Op::abs}},     {"exp", {Op::exp}},     {"log", {Op::log}},
                                       {"sqrt", {Op::sqrt}},   {"rsqrt", {Op::rsqrt}}, {"erf", {Op::erf}},
                                       {"floor", {Op::floor}}, {"ceil", {Op::ceil}},   {"round", {Op::round}},
                                       {"sin", {Op::sin}},     {"cos", {Op::cos}}};
#define ADD(name, ...) all[#name] = {.op = Op::activation, .activation = Activation::name};
    TILESMITH_ACTIVATIONS(ADD)
#undef ADD
    all.erase("none");
    return all;
  }();
  return functions;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names = {"min", "max", "clamp"};
  for (const auto& [name, node] : unary_functions()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

bool is_function(std::string_view name) {
  return std::ranges::count(function_names(), name) != 0;
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_in_name(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

int levels_of(const Node& node) {
  int below = 0;
  for (const Node& operand : node.operands) below = std::max(below, 1 + levels_of(operand));
  return below;
}

/// By recursive descent, with Python's precedence.
class Parser {
 public:
  Parser(const std::string& key, std::string_view text, const std::vector<std::string>& names)
      : key_(key), text_(text), names_(names) {}

  Node whole() && {
    if (text_.size() > most_characters) refuse_size(fmt::format("{} characters", most_characters));
    advance();
    Node root = conditional();
    if (!token_.empty()) expected("an operator: + - * / **, a comparison or `if`");
    return root;
  }

 private:
  /// Counts the parser's own depth, which brackets add to without making a node.
  template <class Read>
  Node nested(Read read) {
    if (++depth_ > most_levels) refuse_size(fmt::format("{} levels", most_levels));
    Node node = (this->*read)();
    --depth_;
    return node;
  }

  Node conditional() {
    Node value = comparison();
    if (!take("if")) return value;
    Node condition = comparison();
    if (!take("else")) expected("`else`");
    return make({Op::select}, std::move(condition), std::move(value), nested(&Parser::conditional));
  }

  Node comparison() {
    static const std::map<std::string_view, Op> comparisons = {{"<", Op::less},        {">", Op::less},
                                                               {"<=", Op::less_equal}, {">=", Op::less_equal},
                                                               {"==", Op::equal},      {"!=", Op::not_equal}};
    Node left = sum();
    const auto found = comparisons.find(token_);
    if (found == comparisons.end()) return left;
    advance();
    Node right = sum();
    if (comparisons.contains(token_)) fail("chains comparisons", "write a < b < c as (a < b) * (b < c)");
    if (found->first.starts_with('>')) std::swap(left, right);
    return make({found->second}, std::move(left), std::move(right));
  }

  Node sum() {
    Node left = product();
    for (bool adds = false; (adds = take("+")) || take("-");)
      left = make({adds ? Op::add : Op::subtract}, std::move(left), product());
    return left;
  }

  Node product() {
    Node left = signed_factor();
    for (bool multiplies = false; (multiplies = take("*")) || take("/");)
      left = make({multiplies ? Op::multiply : Op::divide}, std::move(left), signed_factor());
    return left;
  }

  Node signed_factor() {
    if (take("+")) return nested(&Parser::signed_factor);
    if (take("-")) {
      Node operand = nested(&Parser::signed_factor);
      if (operand.op == Op::number) return {.op = Op::number, .number = -operand.number};
      return make({Op::negate}, std::move(operand));
    }
    Node base = atom();
    if (!take("**")) return base;
    return make({Op::power}, std::move(base), nested(&Parser::signed_factor));
  }

  Node atom() {
    if (take("(")) {
      Node inner = nested(&Parser::conditional);
      if (!take(")")) expected("`)`");
      return inner;
    }
    if (!token_.empty() && (is_digit(token_[0]) || token_[0] == '.')) return number();
    if (token_.empty() || !is_in_name(token_[0]) || token_ == "if" || token_ == "else")
      expected("a number, a name or `(`");
    if (is_function(token_)) return call();
    const auto name = std::ranges::find(names_, token_);
    if (name == names_.end()) {
      fail(fmt::format("has the unknown name '{}'", token_),
           fmt::format("its variables are {}, and the functions are {}", fmt::join(names_, ", "),
                       fmt::join(function_names(), ", ")));
    }
    advance();
    return {.op = Op::variable, .variable = static_cast<std::size_t>(name - names_.begin())};
  }

  Node number() {
    double value = 0;
    const auto [end, error] = std::from_chars(token_.data(), token_.data() + token_.size(), value);
    if (end != token_.data() + token_.size())
      fail(fmt::format("has the malformed number '{}'", token_), "write one such as 2, 0.5 or 1e-5");
    const auto rounded = static_cast<float>(std::min(value, 0x1p128));
    if (error != std::errc() || std::isinf(rounded))
      fail(fmt::format("has the number {}, which f32 cannot hold", token_), "keep it from 1e-45 to 3.4e38");
    advance();
    return {.op = Op::number, .number = rounded};
  }

  Node call() {
    const std::string name(token_);
    const std::size_t place = place_;
    advance();
    if (!take("(")) expected(fmt::format("`(` after the function {}", name));
    std::vector<Node> arguments;
    do {
      arguments.push_back(nested(&Parser::conditional));
    } while (take(","));
    if (!take(")")) expected("`,` or `)`");

    const bool is_clamp = name == "clamp", is_list = name == "min" || name == "max";
    if (is_list ? arguments.size() < 2 : arguments.size() != (is_clamp ? 3 : 1)) {
      place_ = place;
      const char* form = is_list ? "a, b, ..." : is_clamp ? "x, low, high" : "x";
      fail(fmt::format("gives {} the wrong number of arguments", name),
           fmt::format("write {}({})", name, form));
    }
    Node result = std::move(arguments[0]);
    if (arguments.size() == 1) return make(unary_functions().at(name), std::move(result));
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      const bool takes_larger = is_clamp ? i == 1 : name == "max";
      result = make({takes_larger ? Op::max : Op::min}, std::move(result), std::move(arguments[i]));
    }
    return result;
  }

  template <class... Nodes>
  Node make(Node node, Nodes... operands) {
    (node.operands.push_back(std::move(operands)), ...);
    if (++operations_ > most_operations) refuse_size(fmt::format("{} operations", most_operations));
    if (levels_of(node) > most_levels) refuse_size(fmt::format("{} levels", most_levels));
    return node;
  }

  bool take(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  /// At the end of the text, the token is empty.
  void advance() {
    place_ = std::min(text_.find_first_not_of(" \t\r\n", place_ + token_.size()), text_.size());
    const std::string_view rest = text_.substr(place_);
    const bool is_number = !rest.empty() && (is_digit(rest[0]) || rest[0] == '.');
    std::size_t length = 0;
    for (; length < rest.size(); ++length) {
      const char letter = rest[length];
      const bool signs_exponent = is_number && (letter == '+' || letter == '-') &&
                                  (rest[length - 1] == 'e' || rest[length - 1] == 'E');
      if (!is_in_name(letter) && !(is_number && letter == '.') && !signs_exponent) break;
    }
    for (const char* pair : {"**", "//", "<=", ">=", "==", "!="}) {
      if (rest.starts_with(pair)) length = 2;
    }
    token_ = rest.substr(0, std::max<std::size_t>(length, 1));
  }

  [[noreturn]] void expected(const std::string& what) const {
    const std::string found = token_.empty() ? "ends early"
                              : token_[0] > ' ' && token_[0] <= '~'
                                  ? fmt::format("has '{}'", token_)
                                  : "has a character that is not plain ASCII";
    fail(found, "expected " + what);
  }

  [[noreturn]] void fail(const std::string& cause, const std::string& way_out) const {
    throw BadProblem(key_, fmt::format("{} {} at column {}; {}", key_, cause, place_ + 1, way_out));
  }

  [[noreturn]] void refuse_size(const std::string& limit) const {
    throw BadProblem(key_, fmt::format("{} has more than {}; split it over several layers", key_, limit));
  }

  const std::string& key_;
  std::string_view text_, token_;
  const std::vector<std::string>& names_;
  std::size_t place_ = 0;  // Of the token.
  int depth_ = 0, operations_ = 0;
};

}  // namespace

Node parse(const std::string& key, const std::string& text, const std::vector<std::string>& names) {
  return Parser(key, text, names).whole();
}

std::string objection_to_name(const std::string& name) {
  if (name.empty() || is_digit(name[0]) || !std::ranges::all_of(name, is_in_name))
    return "is not a name of letters, digits and _ that starts with no digit";
  if (name == "if" || name == "else") return "is a keyword of expressions";
  return is_function(name) ? "is the name of a function" : "";
}

}  // namespace tilesmith::plugin::formula
