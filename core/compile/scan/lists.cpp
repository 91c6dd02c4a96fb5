#include "core/compile/scan/lists.hpp"

#include "core/base/lists.hpp"
#include "core/compile/scan/words.hpp"

namespace tilesmith::scan {

std::string spell(const TokenList& code, Span span) {
  std::string text;
  for (std::size_t place = span.begin; place < span.end; ++place) {
    if (place > span.begin && code[place - 1].text.end() != code[place].text.begin()) text += ' ';
    text += code[place].text;
  }
  return text;
}

std::vector<Span> list_items(const TokenList& code, std::size_t open) {
  std::vector<Span> items;
  int angles = 0;
  for (std::size_t begin = open + 1, place = begin; place < code.size(); place = code.after(place)) {
    angles += code[place] == "<" ? 1 : code[place] == ">" ? -1 : 0;
    const bool is_last = angles < 0 || code[place] == ")" || code[place] == ";";
    if (!is_last && (angles > 0 || code[place] != ",")) continue;
    if (place > begin) items.push_back({begin, place});
    if (is_last) break;
    begin = place + 1;
  }
  return items;
}

bool is_name(const Token& token) {
  return token.is_word() && !is_keyword(token.text) && !token.text.starts_with("__restrict");
}

Parameter read_parameter(const TokenList& code, Span item) {
  std::size_t end = item.begin;
  while (end < item.end && code[end] != "=") end = code.after(end);
  // The name comes last, except in `x[4]` and `(*x)[4]`.
  std::size_t last = item.begin;
  for (std::size_t place = last; place < end && code[place] != "["; ++place) {
    if (code[place] != ")") last = place;
  }
  const bool is_named = last > item.begin && is_name(code[last]) && code[last - 1] != "::";
  return {.name = std::string(is_named ? code[last].text : ""),
          .text = spell(code, {item.begin, end}),
          .fallback = spell(code, {end + 1, item.end})};
}

std::vector<std::string> template_arguments(std::string_view text, std::string_view name) {
  const TokenList code = lex(text).code;
  for (std::size_t place = 0; place < code.size(); ++place) {
    if (code[place] == name && code[place + 1] == "<")
      return transformed(list_items(code, place + 1), [&](Span item) { return spell(code, item); });
  }
  return {};
}

std::vector<Span> template_items(const Declaration& function) {
  const TokenList& code = *function.code;
  for (std::size_t place = function.begin;
       place < function.head_end && code[place].text.data() != function.names[0].data(); ++place) {
    if (code[place] == "template") return list_items(code, place + 1);
  }
  return {};
}

}  // namespace tilesmith::scan
