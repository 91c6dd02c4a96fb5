#pragma once

#include <string_view>

#include "core/expression/value.hpp"

namespace tilesmith::expr {

struct Token {
  enum class Kind { literal, name, symbol, end };  ///< Keywords are symbols.

  Kind kind = Kind::end;
  std::string_view text{};
  Value value{};  ///< Of a literal.
};

/// Cuts an expression into tokens, one at a time.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token next();

  /// Where the last token starts, or the one that could not be read.
  std::size_t token_offset() const { return start_; }

 private:
  Token number();
  Token word();
  Token string();
  Token symbol();
  char escaped_character();

  char peek(std::size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  std::string_view taken() const { return text_.substr(start_, at_ - start_); }

  std::string_view text_;
  std::size_t start_ = 0;
  std::size_t at_ = 0;
};

}  // namespace tilesmith::expr
