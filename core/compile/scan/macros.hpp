#pragma once

#include <map>

#include "core/compile/scan/tokens.hpp"
#include "core/compile/scan/words.hpp"

namespace tilesmith::scan {

/// Every definition of every macro in some files. Which one holds at a given line is not worked out.
class Macros {
 public:
  void add(const Macro& macro) { definitions_[macro.name].push_back(&macro); }

  const std::map<std::string_view, std::vector<const Macro*>>& all() const { return definitions_; }
  bool contains(std::string_view name) const { return definitions_.contains(name); }
  bool has_parameters(std::string_view name) const {
    return contains(name) && definitions_.at(name).front()->has_parameters;
  }

  /// True if `word` is one of `wanted`, or a macro that can expand to one.
  bool can_give(std::string_view word, const Words& wanted) const {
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

 private:
  std::map<std::string_view, std::vector<const Macro*>> definitions_;
};

}  // namespace tilesmith::scan
