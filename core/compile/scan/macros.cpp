#include "core/compile/scan/macros.hpp"

namespace tilesmith::scan {

bool Macros::has_parameters(std::string_view name) const {
  return contains(name) && definitions_.at(name).front()->has_parameters;
}

bool Macros::can_give(std::string_view word, const Words& wanted) const {
  if (wanted.contains(word)) return true;
  if (!contains(word)) return false;
  Words seen{word};
  for (std::vector<std::string_view> pending{word}; !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    for (const Macro* macro : definitions_.at(name)) {
      for (const Token& token : macro->body.tokens) {
        if (wanted.contains(token.text)) return true;
        if (contains(token.text) && seen.insert(token.text).second) pending.push_back(token.text);
      }
    }
  }
  return false;
}

}  // namespace tilesmith::scan
