#include "core/compile/scan/tokens.hpp"

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <string>

namespace tilesmith::scan {
namespace {

bool is_word_character(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '$' || c >= 0x80;
}

TokenList pair_brackets(std::vector<Token> tokens) {
  constexpr std::string_view kOpening = "([{", kClosing = ")]}";
  TokenList list{.tokens = std::move(tokens)};
  std::vector<std::size_t> open;
  for (std::size_t place = 0; place < list.size(); ++place) {
    list.group_end.push_back(place + 1);
    const char first = list[place].text[0];
    if (kOpening.find(first) != std::string_view::npos) open.push_back(place);
    const std::size_t kind = kClosing.find(first);
    if (kind == std::string_view::npos) continue;
    if (open.empty() || list[open.back()].text[0] != kOpening[kind]) {
      list.balanced = false;
      continue;
    }
    list.group_end[open.back()] = place + 1;
    open.pop_back();
  }
  list.balanced = list.balanced && open.empty();
  return list;
}

/// The braces from `first` on that a later branch of the same `#if` must repeat: those that close an outer
/// scope, and one that opens a scope at the very end.
void note_loose_braces(const std::vector<Token>& code, std::size_t first, std::set<std::size_t>& loose) {
  int depth = 0;
  for (std::size_t place = first; place < code.size(); ++place) {
    if (loose.contains(place)) continue;
    if (code[place] == "{" ? place + 1 == code.size() : code[place] == "}" && depth == 0) {
      loose.insert(place);
    } else {
      depth += code[place] == "{" ? 1 : code[place] == "}" ? -1 : 0;
    }
  }
}

/// The value of a condition, if it is the same in every NVRTC compile.
std::optional<bool> known_condition(const std::vector<Token>& directive) {
  std::string text;
  for (const Token& token : directive) {
    if (token != "(" && token != ")") text += token.text;
  }
  if (text == "#if0") return false;
  for (const std::string macro : {"__CUDACC_RTC__", "__CUDA_ARCH__", "__CUDACC__", "__cplusplus"}) {
    if (text == "#ifdef" + macro || text == "#ifdefined" + macro) return true;
    if (text == "#ifndef" + macro || text == "#if!defined" + macro) return false;
  }
  return std::nullopt;
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Lexed run() && {
    bool line_start = true;
    for (Token token; !(token = next()).text.empty();) {
      if (token == "#" && line_start) {
        read_directive(token);
        continue;
      }
      line_start = token == "\n";
      if (!line_start && !branches_.back().skipped) code_.push_back(token);
    }
    lexed_.code = pair_brackets(code_);
    if (!lexed_.code.balanced && !repeated_.empty()) {
      std::vector<Token> once;
      for (std::size_t place = 0; place < code_.size(); ++place) {
        if (!repeated_.contains(place)) once.push_back(code_[place]);
      }
      if (TokenList list = pair_brackets(std::move(once)); list.balanced) lexed_.code = std::move(list);
    }
    return std::move(lexed_);
  }

 private:
  struct Branch {
    int number = 0;
    bool skipped = false;
    bool rest_skipped = false;  // An earlier branch is sure to be taken, or the whole `#if` is skipped.
    std::size_t first_token = 0;
  };

  bool at(std::string_view prefix) const { return text_.substr(place_).starts_with(prefix); }

  void skip_past(std::string_view end) {
    const std::size_t found = text_.find(end, place_);
    place_ = found == std::string_view::npos ? text_.size() : found + end.size();
  }

  void skip_blanks() {
    while (place_ < text_.size()) {
      if (at("/*")) {
        place_ += 2;
        skip_past("*/");
      } else if (at("//")) {
        while (place_ < text_.size() && !at("\n")) place_ += at("\\\n") ? 2 : 1;
      } else if (at("\\\n")) {
        place_ += 2;
      } else if (!at("\n") && std::isspace(static_cast<unsigned char>(text_[place_])) != 0) {
        ++place_;
      } else {
        return;
      }
    }
  }

  /// One that is not closed ends with its line, like the apostrophe in an `#error`.
  void skip_literal() {
    const char quote = text_[place_++];
    while (place_ < text_.size() && !at("\n")) {
      const char c = text_[place_++];
      if (c == quote) return;
      if (c == '\\' && place_ < text_.size()) ++place_;
    }
  }

  void skip_word() {
    const std::size_t start = place_;
    const bool is_number = std::isdigit(static_cast<unsigned char>(text_[start])) != 0;
    while (place_ < text_.size() && (is_word_character(text_[place_]) || (is_number && (at("'") || at(".")))))
      ++place_;
    const std::string_view word = text_.substr(start, place_ - start);
    if (!at("\"") || (word != "R" && word != "LR" && word != "uR" && word != "UR" && word != "u8R")) return;
    const std::size_t open = std::min(text_.find('(', place_), text_.size());
    const std::string closing = ")" + std::string(text_.substr(place_ + 1, open - place_ - 1)) + "\"";
    place_ = open;
    skip_past(closing);
  }

  /// A line break is a token too. Empty at the end.
  Token next() {
    skip_blanks();
    const std::size_t start = place_;
    if (place_ == text_.size()) return {text_.substr(start)};
    if (is_word_character(text_[place_])) {
      skip_word();
    } else if (at("\"") || at("'")) {
      skip_literal();
    } else if (at("<<<")) {
      place_ += 3;
    } else {
      const auto pairs = {"::", "->", "<<", "<=", "==", "!=", "##"};
      place_ += std::ranges::any_of(pairs, [this](const char* pair) { return at(pair); }) ? 2 : 1;
    }
    return {text_.substr(start, place_ - start), branches_.back().number};
  }

  void read_directive(const Token& hash) {
    std::vector<Token> words{hash};
    Token token;
    while (!(token = next()).text.empty() && token != "\n") words.push_back(token);
    lexed_.directives.emplace_back(hash.text.data(), token.text.data());
    if (words.size() < 2) return;
    if (words[1] == "define" && words.size() > 2 && !branches_.back().skipped) read_macro(words);
    if (words[1] == "if" || words[1] == "elif")
      lexed_.conditions.insert(lexed_.conditions.end(), words.begin() + 2, words.end());
    follow_branches(words);
  }

  void follow_branches(const std::vector<Token>& words) {
    if (words[1].text.starts_with("if")) {
      const std::optional<bool> known = known_condition(words);
      const bool outer = branches_.back().skipped;
      branches_.push_back({++branch_count_, outer || known == false, outer || known == true, code_.size()});
    } else if (branches_.size() > 1 && words[1].text.starts_with("el")) {
      Branch& branch = branches_.back();
      if (!branch.rest_skipped) note_loose_braces(code_, branch.first_token, repeated_);
      branch = {++branch_count_, branch.rest_skipped, branch.rest_skipped, code_.size()};
    } else if (branches_.size() > 1 && words[1] == "endif") {
      branches_.pop_back();
    }
  }

  void read_macro(const std::vector<Token>& words) {
    const std::string_view name = words[2].text;
    auto body = words.begin() + 3;
    const bool has_parameters =
        body != words.end() && *body == "(" && body->text.data() == name.data() + name.size();
    if (has_parameters) body = std::find(body, words.end() - 1, ")") + 1;
    lexed_.macros.push_back({name, has_parameters, pair_brackets({body, words.end()})});
  }

  std::string_view text_;
  std::size_t place_ = 0;
  std::vector<Branch> branches_{1};
  int branch_count_ = 0;
  std::vector<Token> code_;
  std::set<std::size_t> repeated_;  ///< Places in `code_`.
  Lexed lexed_;
};

}  // namespace

bool Token::is_word() const {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         is_word_character(text.front()) && is_word_character(text.back());
}

Lexed lex(std::string_view text) {
  return Lexer(text).run();
}

}  // namespace tilesmith::scan
