#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/text.hpp"
#include "core/expression/detail/lexer.hpp"
#include "core/expression/detail/passes.hpp"
#include "core/expression/detail/quote.hpp"

namespace tilesmith::expr {
namespace {

/// Recursive descent, with one method for each level of precedence from the loosest to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : lexer_(text) {}

  NodePtr whole_text() {
    advance();
    NodePtr root = expression();
    if (at(",")) root = rest_of_list(std::move(root), "");
    if (token_.kind != Token::Kind::end) refuse_token("an operator or the end");
    return root;
  }

  std::size_t fault_offset() const { return fault_offset_.value_or(lexer_.token_offset()); }

 private:
  using Kind = Node::Kind;
  using Rule = NodePtr (ExpressionParser::*)();

  NodePtr expression() {
    Node node{.kind = Kind::conditional, .children = {disjunction()}};
    while (accept("if")) {
      node.children.push_back(disjunction());
      expect("else");
      node.children.push_back(disjunction());
    }
    return finish_chain(std::move(node));
  }

  NodePtr disjunction() { return logical_chain(Kind::logical_or, "or", &ExpressionParser::conjunction); }
  NodePtr conjunction() { return logical_chain(Kind::logical_and, "and", &ExpressionParser::inversion); }

  NodePtr inversion() {
    return accept("not") ? prefixed(Kind::logical_not, &ExpressionParser::inversion) : comparison();
  }

  NodePtr comparison() {
    using enum Operator;
    return operator_chain(Kind::comparison,
                          {equal, not_equal, less, less_equal, greater, greater_equal, in, not_in},
                          &ExpressionParser::sum);
  }

  NodePtr sum() {
    return operator_chain(Kind::arithmetic, {Operator::add, Operator::subtract}, &ExpressionParser::product);
  }

  NodePtr product() {
    using enum Operator;
    return operator_chain(Kind::arithmetic, {multiply, divide, floor_divide, modulo},
                          &ExpressionParser::factor);
  }

  NodePtr factor() {
    if (accept("-")) return prefixed(Kind::negate, &ExpressionParser::factor);
    if (accept("+")) return prefixed(Kind::plus, &ExpressionParser::factor);
    NodePtr base = subscripted();
    if (!accept("**")) return base;
    NodePtr exponent = nested(&ExpressionParser::factor);
    return make_node(
        {.kind = Kind::arithmetic, .children = {base, exponent}, .operators = {Operator::power}});
  }

  NodePtr subscripted() {
    NodePtr node = atom();
    while (accept("[")) {
      NodePtr index = nested(&ExpressionParser::expression);
      expect("]");
      node = make_node({.kind = Kind::subscript, .children = {node, index}});
    }
    return node;
  }

  NodePtr atom() {
    if (accept("(")) return nested(&ExpressionParser::parenthesized);
    if (accept("[")) return nested(&ExpressionParser::bracketed);
    if (token_.kind == Token::Kind::literal) return make_node({.value = advance().value});
    if (token_.kind != Token::Kind::name) refuse_token("a value");
    const std::size_t offset = lexer_.token_offset();
    const std::string_view name = advance().text;
    if (at("(")) return call(name, offset);
    return make_node({.kind = Kind::name, .index = offset, .value = std::string(name)});
  }

  NodePtr parenthesized() {
    if (accept(")")) return make_node({.kind = Kind::list});
    NodePtr node = element_or_generator();
    if (at(",") && node->kind != Kind::generator) node = rest_of_list(std::move(node), ")");
    expect(")");
    return node;
  }

  NodePtr bracketed() {
    if (accept("]")) return make_node({.kind = Kind::list});
    NodePtr node = expression();
    node =
        at("for") ? comprehension(Kind::comprehension, std::move(node)) : rest_of_list(std::move(node), "]");
    expect("]");
    return node;
  }

  NodePtr element_or_generator() {
    NodePtr node = expression();
    return at("for") ? comprehension(Kind::generator, std::move(node)) : node;
  }

  NodePtr call(std::string_view name, std::size_t offset) {
    const auto signature = std::ranges::find(signatures, name, &Signature::name);
    if (signature == signatures.end()) {
      std::vector<std::string> known;
      known.reserve(signatures.size());
      for (const Signature& other : signatures) known.emplace_back(other.name);
      refuse_at(offset, fmt::format("unknown function '{}'; {}", shorten(name, 60), suggestion(name, known)));
    }
    expect("(");
    Node node{.kind = Kind::call, .function = signature->function};
    while (!at(")")) {
      const Rule argument =
          node.children.empty() ? &ExpressionParser::element_or_generator : &ExpressionParser::expression;
      node.children.push_back(nested(argument));
      if (!accept(",")) break;
    }
    expect(")");
    if (node.children.size() < signature->least_arguments ||
        node.children.size() > signature->most_arguments) {
      refuse_at(offset, fmt::format("wrong number of arguments; write {}", signature->usage));
    }
    return make_node(std::move(node));
  }

  /// Stops before `closer`, which is empty for the end of the text.
  NodePtr rest_of_list(NodePtr first, std::string_view closer) {
    Node node{.kind = Kind::list, .children = {std::move(first)}};
    while (accept(",") && !at(closer)) node.children.push_back(expression());
    return make_node(std::move(node));
  }

  NodePtr comprehension(Kind kind, NodePtr element) {
    std::vector<Node> clauses;
    while (at("for") || at("if")) {
      if (clauses.size() == max_nesting) refuse_nesting();
      Node clause{.kind = advance().text == "for" ? Kind::loop : Kind::filter};
      if (clause.kind == Kind::loop) {
        if (token_.kind != Token::Kind::name) refuse_token("one name for the loop's variable");
        clause.value = std::string(advance().text);
        expect("in");
      }
      clause.children.push_back(disjunction());
      clauses.push_back(std::move(clause));
    }
    NodePtr body = std::move(element);
    for (; !clauses.empty(); clauses.pop_back()) {
      clauses.back().children.push_back(std::move(body));
      body = make_node(std::move(clauses.back()));
    }
    return make_node({.kind = kind, .children = {body}});
  }

  NodePtr logical_chain(Kind kind, std::string_view keyword, Rule operand) {
    Node node{.kind = kind, .children = {(this->*operand)()}};
    while (accept(keyword)) node.children.push_back((this->*operand)());
    return finish_chain(std::move(node));
  }

  NodePtr operator_chain(Kind kind, std::initializer_list<Operator> allowed, Rule operand) {
    Node node{.kind = kind, .children = {(this->*operand)()}};
    while (const std::optional<Operator> op = accept_operator(allowed)) {
      node.operators.push_back(*op);
      node.children.push_back((this->*operand)());
    }
    return finish_chain(std::move(node));
  }

  static NodePtr finish_chain(Node node) {
    return node.children.size() == 1 ? node.children[0] : make_node(std::move(node));
  }

  NodePtr prefixed(Kind kind, Rule operand) {
    return make_node({.kind = kind, .children = {nested(operand)}});
  }

  /// Every cycle among the rules passes through here, which bounds the stack.
  NodePtr nested(Rule rule) {
    if (++nesting_ > max_nesting) refuse_nesting();
    NodePtr node = (this->*rule)();
    --nesting_;
    return node;
  }

  std::optional<Operator> accept_operator(std::initializer_list<Operator> allowed) {
    for (const Operator op : allowed) {
      if (op == Operator::not_in && accept("not")) {
        expect("in");
        return op;
      }
      if (accept(spelling(op))) return op;
    }
    return std::nullopt;
  }

  Token advance() { return std::exchange(token_, lexer_.next()); }

  /// No name or literal is spelled like a symbol, so the text is enough to tell.
  bool at(std::string_view symbol) const { return token_.text == symbol; }

  bool accept(std::string_view symbol) {
    if (!at(symbol)) return false;
    advance();
    return true;
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) refuse_token(fmt::format("`{}`", symbol));
  }

  [[noreturn]] void refuse_token(std::string_view wanted) const {
    if (token_.kind == Token::Kind::end)
      throw ExpressionError(fmt::format("it ends too early; add {}", wanted));
    throw ExpressionError(fmt::format("unexpected `{}`; expected {}", shorten(token_.text, 40), wanted));
  }

  [[noreturn]] static void refuse_nesting() {
    throw ExpressionError(
        fmt::format("nesting is over the limit of {} levels; name some parts under `let`", max_nesting));
  }

  [[noreturn]] void refuse_at(std::size_t offset, const std::string& cause) {
    fault_offset_ = offset;
    throw ExpressionError(cause);
  }

  Lexer lexer_;
  Token token_;
  int nesting_ = 0;
  std::optional<std::size_t> fault_offset_;  ///< Set if the fault lies before the current token.
};

}  // namespace

NodePtr parse_tree(std::string_view text) {
  if (text.size() > max_text_bytes) {
    throw error_in(text, nullptr,
                   fmt::format("the text is over the limit of {} MiB; shorten it", max_text_bytes >> 20));
  }
  ExpressionParser parser(text);
  try {
    return parser.whole_text();
  } catch (const ExpressionError& error) {
    throw error_at(text, parser.fault_offset(), error.what());
  }
}

}  // namespace tilesmith::expr
