#include "core/compile/scan/declarations.hpp"

#include <optional>

namespace tilesmith::scan {
namespace {

using Kind = Declaration::Kind;

/// Words whose parentheses are not a function's parameters.
bool is_attribute(std::string_view word) {
  static const Words attributes = words_in(
      "__align__ __attribute__ __block_size__ __builtin_align__ __cluster_dims__ __declspec "
      "__launch_bounds__ "
      "__maxnreg__ __typeof__ alignas decltype explicit requires typeof");
  return attributes.contains(word);
}

/// Reads the one declaration that starts at `begin`.
class DeclarationReader {
 public:
  DeclarationReader(const TokenList& code, const Macros& macros, std::size_t begin, std::size_t limit)
      : code_(code), macros_(macros), limit_(limit), place_(begin), found_{.code = &code, .begin = begin} {}

  Declaration read(const Declaration* parent) && {
    found_.parent = parent;
    if (parent != nullptr && !parent->names.empty()) class_name_ = parent->names[0];
    if (!read_macro_call()) read_head();
    found_.end = std::clamp(place_, found_.begin + 1, limit_);
    if (found_.head_end == 0 || found_.head_end > found_.end) found_.head_end = found_.end;
    // What begins in one branch of an `#if` and ends in another may be two things, or half of one.
    const int branch = code_[found_.begin].branch;
    if (code_[found_.end - 1].branch != branch ||
        (found_.has_body() && code_[found_.head_end].branch != branch)) {
      found_.kind = Kind::other;
    }
    return std::move(found_);
  }

 private:
  Token here() const { return place_ < limit_ ? code_[place_] : Token{}; }
  bool at_end() const { return place_ >= limit_ || here() == ";"; }
  void step() { place_ = code_.after(place_); }

  void skip_angles() {
    for (int depth = 0; !at_end();) {
      depth += here() == "<" ? 1 : here() == ">" ? -1 : 0;
      step();
      if (depth == 0) return;
    }
  }

  void skip_statement() {
    while (!at_end()) step();
    step();
  }

  bool gives_declarations(const Token& token) const {
    static const Words marks = words_in("; { } _Pragma");
    return macros_.contains(token.text) && macros_.can_give(token.text, marks);
  }

  /// As in `void BOUNDS(256) name(...)`, with a macro from a header that was not read.
  bool is_unknown_attribute() const {
    const auto is_in_capitals = [](const Token& token) {
      return token.text.find_first_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
    };
    const std::size_t next = code_.after(place_ + 1);
    const Token name = code_[next];
    return specifiers_ > 0 && here().is_word() && is_in_capitals(here()) && name.is_word() &&
           !is_in_capitals(name) && !is_keyword(name.text) && !is_attribute(name.text) &&
           code_[next + 1] == "(";
  }

  bool read_macro_call() {
    const Token name = here();
    if (!macros_.contains(name.text) && name != "_Pragma") return false;
    const bool has_arguments = name == "_Pragma" || macros_.has_parameters(name.text);
    const std::size_t end = has_arguments ? code_.after(place_ + 1) : place_ + 1;
    if (name != "_Pragma" && !gives_declarations(name) && code_[end] != ";") return false;
    found_.kind = Kind::macro_call;
    place_ = end;
    return true;
  }

  void read_head() {
    while (!at_end()) {
      const Token token = here();
      if (token == "template") {
        step();
        instantiates_ = here() != "<";
        if (!instantiates_) skip_angles();
      } else if (token == "operator") {
        return read_operator();
      } else if (token == "using" || token == "typedef") {
        is_alias_ = true;
        step();
      } else if (token == "static_assert" || token == "concept" || token == "enum" ||
                 gives_declarations(token)) {
        return read_other();
      } else if (code_[place_ + 1] == "(" &&
                 (is_attribute(token.text) || macros_.has_parameters(token.text) || is_unknown_attribute())) {
        place_ = code_.after(place_ + 1);
        ++specifiers_;
      } else if (token == "<" && code_[place_ - 1].is_word()) {
        has_arguments_ = true;
        skip_angles();
      } else if (token == "(" && !is_alias_ && is_name_ && code_[place_ + 1] != "*" &&
                 code_[place_ + 1] != "&") {
        return read_function();
      } else if (is_class_ && (token == "{" || token == ":")) {
        return read_class();
      } else if (token == "{" && !is_name_) {
        return step();  // A body whose head was not understood.
      } else if (token == "(" || token == "{" || token == "=" || token == "," || token == ":") {
        break;
      } else {
        note(token);
        step();
      }
    }
    read_declarators();
  }

  void note(const Token& token) {
    if (token == "struct" || token == "class" || token == "union") is_class_ = true;
    if (!token.is_word() || token == "final") return;
    is_name_ = !is_keyword(token.text);
    ++specifiers_;
    if (!is_name_) return;
    name_ = token.text;
    ++name_count_;
    has_arguments_ = false;
    const std::size_t before = place_ - (code_[place_ - 1] == "~" ? 2 : 1);
    found_.qualified = code_[before] == "::";
  }

  void read_other() {
    const bool is_enum = here() == "enum";
    for (; !at_end(); step()) {
      if (is_enum && here().is_word()) found_.names.push_back(here().text);
    }
    step();
  }

  void read_operator() {
    if (is_alias_) return skip_statement();
    found_.qualified = code_[place_ - 1] == "::";
    name_ = "operator";
    step();
    if (here() == "(") step();
    while (!at_end() && here() != "(") step();
    read_function();
  }

  void read_function() {
    found_.names = {name_};
    // With no return type it is a constructor, or a macro from a header that was not read.
    const bool typed = specifiers_ > 1 || name_ == class_name_ || name_ == "operator";
    found_.kind = instantiates_ ? Kind::instantiation : typed ? Kind::function : Kind::other;
    for (step(); !at_end() && here() != "{" && here() != ":" && here() != "try"; step()) {
      if (here() == "=") return skip_statement();
      // Two things in a row: a macro that was not read, then the next declaration.
      if (here() == "template" || here() == "struct" || here() == "namespace") found_.kind = Kind::other;
    }
    if (at_end()) return step();
    found_.head_end = place_;
    const auto initialises = [this] {
      const Token before = code_[place_ - 1];
      return place_ > found_.head_end && before != "try" && (before.is_word() || before == ">");
    };
    while (!at_end() && (here() != "{" || initialises())) step();
    step();
    while (here() == "catch") place_ = code_.after(code_.after(place_ + 1));
  }

  void read_class() {
    found_.kind = has_arguments_ ? Kind::specialization : Kind::type;
    found_.head_end = place_;
    if (!name_.empty()) found_.names = {name_};
    while (!at_end() && here() != "{") step();
    if (at_end()) found_.kind = Kind::other;
    for (; !at_end(); step()) {
      if (here().is_word() && !is_attribute(here().text)) found_.names.push_back(here().text);
    }
    step();
  }

  void read_declarators() {
    found_.kind = is_alias_ ? Kind::alias : has_arguments_ ? Kind::other : Kind::variable;
    if (is_class_ && at_end() && name_count_ == 1 && !is_alias_) found_.kind = Kind::forward;
    if (instantiates_) found_.kind = Kind::other;
    if (here() == "(") {
      // A pointer to a function or an array: `(*name)`.
      const Token inner = code_[code_.after(place_) - 2];
      if (code_[place_ + 1] != "*" || !inner.is_word()) found_.kind = Kind::other;
      name_ = inner.text;
    }
    if (!name_.empty() && found_.kind != Kind::other) found_.names = {name_};
    for (bool in_initialiser = false; !at_end(); step()) {
      const Token next = code_[place_ + 1];
      const bool ends_name = next == "=" || next == "," || next == ";" || next == "[" || next == "{";
      if (here() == "=" || here() == ",") in_initialiser = here() == "=";
      if (!in_initialiser && here().is_word() && ends_name) found_.names.push_back(here().text);
    }
    step();
  }

  const TokenList& code_;
  const Macros& macros_;
  std::size_t limit_, place_;
  Declaration found_;
  std::string_view class_name_, name_;
  int specifiers_ = 0, name_count_ = 0;
  bool is_name_ = false, has_arguments_ = false;  // Of the last word.
  bool is_class_ = false, is_alias_ = false, instantiates_ = false;
};

class Splitter {
 public:
  Splitter(const TokenList& code, const Macros& macros) : code_(code), macros_(macros) {}

  std::deque<Declaration> run() && {
    split(0, code_.size(), "", nullptr, 0);
    return std::move(found_);
  }

 private:
  /// The place of the `{` if a namespace or an `extern "C"` block starts here.
  std::optional<std::size_t> scope_brace(std::size_t place) const {
    if (code_[place] == "extern" && code_[place + 2] == "{") return place + 2;
    if (code_[place] == "inline") ++place;
    if (code_[place] != "namespace") return std::nullopt;
    while (code_[place].is_word() || code_[place] == "::") ++place;
    return code_[place] == "{" ? std::optional(place) : std::nullopt;
  }

  void split(std::size_t place, std::size_t limit, const std::string& scope, Declaration* parent, int depth) {
    constexpr int kDeepest = 64;
    if (depth > kDeepest || !code_.balanced)
      return found_.push_back({.code = &code_, .begin = place, .head_end = limit, .end = limit});
    while (place < limit) {
      const Token token = code_[place];
      if (token == ";") {
        ++place;
      } else if ((token == "public" || token == "protected" || token == "private") &&
                 code_[place + 1] == ":") {
        place += 2;
      } else if (const auto brace = scope_brace(place)) {
        std::string name = scope;
        for (; place < *brace; ++place) {
          if (code_[place].is_word() && !is_keyword(code_[place].text))
            name.append(code_[place].text) += "::";
        }
        place = code_.after(*brace);
        split(*brace + 1, place - 1, name, nullptr, depth + 1);
      } else {
        Declaration& made = found_.emplace_back(DeclarationReader(code_, macros_, place, limit).read(parent));
        made.scope = scope;
        if (parent != nullptr) parent->members.push_back(&made);
        if (made.is_class()) split(made.brace() + 1, code_.after(made.brace()) - 1, scope, &made, depth + 1);
        place = made.end;
      }
    }
  }

  const TokenList& code_;
  const Macros& macros_;
  std::deque<Declaration> found_;
};

}  // namespace

std::size_t Declaration::brace() const {
  std::size_t place = head_end;
  while ((*code)[place] != "{") place = code->after(place);
  return place;
}

std::deque<Declaration> split_declarations(const TokenList& code, const Macros& macros) {
  return Splitter(code, macros).run();
}

}  // namespace tilesmith::scan
