#include "core/compile/scan/expansion.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "core/compile/scan/tokens.hpp"

namespace tilesmith::scan {
namespace {

using Phrase = std::vector<std::string>;

Phrase phrase_of(const std::string& text) {
  const std::string line = ";" + text;  // So that a leading `#` begins no directive.
  Phrase phrase =
      transformed(lex(line).code.tokens, [](const Token& token) { return std::string(token.text); });
  phrase.erase(phrase.begin());
  return phrase;
}

/// Removes the list in parentheses that `phrase` begins with, and gives its items.
std::vector<Phrase> take_list(Phrase& phrase) {
  std::vector<Phrase> items(1);
  auto token = phrase.begin() + 1;
  for (int depth = 1; token != phrase.end() && depth > 0; ++token) {
    depth += *token == "(" ? 1 : *token == ")" ? -1 : 0;
    if (depth == 1 && *token == ",") {
      items.emplace_back();
    } else if (depth > 0) {
      items.back().push_back(*token);
    }
  }
  phrase.erase(phrase.begin(), token);
  return items;
}

class Expander {
 public:
  explicit Expander(const Definitions& definitions) : definitions_(definitions) {}

  std::vector<Phrase> expand(const Phrase& phrase) {
    for (auto token = phrase.begin(); token != phrase.end(); ++token) {
      if (!definitions_.contains(*token)) continue;
      std::vector<Phrase> results;
      for (const std::string& definition : definitions_.at(*token)) {
        if (--steps_left_ < 0) return {};
        Phrase rest(token + 1, phrase.end());
        for (Phrase& body : replacements(definition, rest)) {
          if (body == Phrase{*token}) continue;
          body.insert(body.end(), rest.begin(), rest.end());
          for (Phrase& tail : expand(body)) {
            tail.insert(tail.begin(), phrase.begin(), token);
            results.push_back(std::move(tail));
          }
        }
      }
      if (!results.empty()) return results;
    }
    return {phrase};
  }

 private:
  /// Takes the macro's arguments out of `rest`.
  std::vector<Phrase> replacements(const std::string& definition, Phrase& rest) {
    Phrase body = phrase_of(definition);
    std::vector<Phrase> names, arguments, results(1);
    if (definition.starts_with('(')) {
      if (rest.empty() || rest[0] != "(") return {};
      names = take_list(body);
      arguments = take_list(rest);
      arguments.resize(names.size());
    }
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body[i] == "#" || body[i] == "##") continue;
      const std::string before = i > 0 ? body[i - 1] : "";
      const std::size_t place = index_in(names, Phrase{body[i]});
      std::vector<Phrase> choices{place < names.size() ? arguments[place] : Phrase{body[i]}};
      if (before == "#") {
        choices = {Phrase{fmt::format("\"{}\"", fmt::join(choices[0], ""))}};
      } else if (place < names.size() && before != "##" && (i + 1 == body.size() || body[i + 1] != "##")) {
        choices = expand(arguments[place]);
      }
      results = continued(results, choices, before == "##");
    }
    return results;
  }

  std::vector<Phrase> continued(const std::vector<Phrase>& starts, const std::vector<Phrase>& ends,
                                bool pastes) {
    std::vector<Phrase> results;
    for (const Phrase& start : starts) {
      for (const Phrase& end : ends) {
        if (--steps_left_ < 0) return {};
        Phrase& made = results.emplace_back(start);
        auto next = end.begin();
        if (pastes && !made.empty() && !end.empty()) made.back() += *next++;
        made.insert(made.end(), next, end.end());
      }
    }
    return results;
  }

  const Definitions& definitions_;
  int steps_left_ = 4000;  // Macros may name each other without end.
};

}  // namespace

std::set<std::string> header_names(const std::string& text, const Definitions& definitions) {
  std::set<std::string> names;
  for (const Phrase& phrase : Expander(definitions).expand(phrase_of(text))) {
    const std::string name = fmt::to_string(fmt::join(phrase, ""));
    const bool is_header =
        name.size() > 2 && (name[0] == '"' ? name.back() == '"' : name[0] == '<' && name.back() == '>');
    names.insert(is_header ? name : "");
  }
  if (names.size() == 1) names.erase("");
  return names;
}

}  // namespace tilesmith::scan
