#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace tilesmith::scan {

struct Token {
  std::string_view text;  ///< A view into the file.
  int branch = 0;         ///< Tokens with the same number are in the same branch of the same `#if`.

  bool is_word() const;
  bool operator==(std::string_view other) const { return text == other; }
};

/// Tokens with their brackets paired up.
struct TokenList {
  std::vector<Token> tokens;
  std::vector<std::size_t> group_end;  ///< For each token the next one, or the one after its closing bracket.
  bool balanced = true;

  std::size_t size() const { return tokens.size(); }
  /// An empty token outside the list, so that looking ahead or behind is always safe.
  Token operator[](std::size_t place) const { return place < size() ? tokens[place] : Token{}; }
  std::size_t after(std::size_t place) const { return place < size() ? group_end[place] : place + 1; }
};

struct Macro {
  std::string_view name;
  bool has_parameters = false;
  TokenList body;
};

/// A file as written, with no macro expanded. It lacks the branches that NVRTC is sure to skip, such as `#if
/// 0`. Of a brace that each branch of an `#if` repeats, it has only the last.
struct Lexed {
  TokenList code;
  std::vector<Macro> macros;
  std::vector<std::string_view> directives;  ///< All of them, in order.
  std::vector<Token> conditions;             ///< The tokens of every `#if` and `#elif`.
};

/// Accepts any text. The result points into it.
Lexed lex(std::string_view text);

}  // namespace tilesmith::scan
