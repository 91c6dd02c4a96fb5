#include "core/compile/collisions.hpp"

#include <fmt/format.h>

#include <sstream>

#include "core/base/lists.hpp"
#include "core/compile/scan/lists.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith {
namespace {

bool has_word(std::string_view text, std::string_view word) {
  return contains(scan::lex(text).code.tokens, word, &scan::Token::text);
}

bool is_number(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

/// The macros that some condition can come to expand.
scan::Words macros_in_conditions(const scan::Outline& outline) {
  std::vector<scan::Token> pending;
  for (const scan::Outline::File& file : outline.files())
    pending.insert(pending.end(), file.lexed.conditions.begin(), file.lexed.conditions.end());
  scan::Words found;
  while (!pending.empty()) {
    const std::string_view word = pending.back().text;
    pending.pop_back();
    if (!outline.macros().contains(word) || !found.insert(word).second) continue;
    for (const scan::Macro* macro : outline.macros().all().at(word))
      pending.insert(pending.end(), macro->body.tokens.begin(), macro->body.tokens.end());
  }
  return found;
}

/// Whether a directive, given without its `#`, is a condition or defines one of `macros`.
bool feeds_condition(const scan::TokenList& directive, const scan::Words& macros) {
  return directive[0] == "if" || directive[0] == "elif" ||
         (directive[0] == "define" && macros.contains(directive[1].text));
}

/// Whether the token is the operand of `defined`, a member, or a parameter of the macro that is defined.
bool must_stay(const scan::TokenList& directive, std::size_t place) {
  const scan::Token before = directive[place - 1];
  if (before == "defined" || before == "." || before == "->" || before == "::") return true;
  if (before == "(" && directive[place - 2] == "defined") return true;
  if (directive[0] != "define" || directive[2] != "(" ||
      directive[2].text.data() != directive[1].text.data() + directive[1].text.size())
    return false;
  for (std::size_t at = 2; at < directive.after(2); ++at) {
    if (directive[at] == directive[place].text) return true;
  }
  return false;
}

/// The place of the bracket or the `;` ahead of the statement or the list that `place` is in.
std::size_t opening_before(const scan::TokenList& code, std::size_t place) {
  for (int depth = 0; place-- > 0;) {
    const scan::Token token = code[place];
    if (token == ")" || (token == "}" && (depth > 0 || code[place + 1] == ","))) {
      ++depth;
    } else if (token == "(" || token == "{" ? depth-- == 0 : depth == 0 && (token == ";" || token == "}")) {
      break;
    }
  }
  return place;
}

/// Whether the token is the name in the declaration of a constant, an enumerator or an alias. Unless it may
/// be a field, a variable that starts from mere numbers counts too.
bool declares_constant(const scan::TokenList& code, std::size_t place, bool may_be_field) {
  const auto follows = [&code](std::size_t end, std::string_view word) {
    for (std::size_t at = opening_before(code, end) + 1; at < end; at = code.after(at)) {
      if (code[at] == word) return true;
    }
    return false;
  };
  const scan::Token before = code[place - 1], next = code[place + 1];
  const std::size_t opening = opening_before(code, place);
  if (code[opening] == "{" && (before == "{" || before == ",") && follows(opening, "enum")) return true;
  if (before == "using" || (next == ";" && (follows(place, "typedef") || follows(place, "using"))))
    return true;
  const bool has_value =
      next == "=" || next == "{" || (next == "(" && before.is_word() && code[place + 2] != ")");
  if (!has_value || before == "." || before == "->") return false;
  if (follows(place, "constexpr") || (code[opening] != "(" && follows(place, "const"))) return true;
  if (may_be_field || !before.is_word() || before == "else" || next != "=") return false;
  for (std::size_t at = place + 2; at < code.size() && !code[at].is_word(); ++at) {
    if (code[at] == ";" || code[at] == "," || code[at] == ">") return true;
    if (code[at] == ")" && code.after(opening) == at + 1) break;
  }
  return false;
}

/// The tokens of a declaration or of a macro.
struct Stretch {
  const scan::TokenList* code;
  std::size_t begin, end;
  const scan::Declaration* declaration = nullptr;

  bool fixes(std::string_view name) const {
    for (std::size_t place = begin; place < end; ++place) {
      if ((*code)[place] == name && declares_constant(*code, place, declaration && declaration->is_class()))
        return true;
    }
    return false;
  }

  /// Whether it may mean the `name` of a namespace.
  bool uses(std::string_view name, const std::string& scope) const {
    const bool is_inside = !declaration || declaration->scope.starts_with(scope);
    for (std::size_t place = begin; place < end; ++place) {
      const scan::Token before = (*code)[place - 1];
      if ((*code)[place] == name && (before == "::" || (is_inside && before != "." && before != "->")))
        return true;
    }
    return false;
  }
};

/// The kernels that are launched, and all that they name in turn, except through the word `skipped`.
std::vector<Stretch> reached_code(const scan::Outline& outline, const Program& program,
                                  std::string_view skipped) {
  std::multimap<std::string_view, Stretch> unreached;
  for (const scan::Declaration& one : outline.declarations()) {
    // The entry replaces the defaults of a kernel's template.
    const auto items = outline.is_kernel(one) ? scan::template_items(one) : std::vector<scan::Span>();
    for (const std::string_view name : one.names)
      unreached.emplace(name, Stretch{one.code, items.empty() ? one.begin : items.back().end, one.end, &one});
  }
  for (const auto& [name, macros] : outline.macros().all()) {
    for (const scan::Macro* macro : macros)
      unreached.emplace(name, Stretch{&macro->body, 0, macro->body.size()});
  }
  unreached.erase(skipped);
  std::vector<Stretch> reached;
  const auto reach = [&](std::string_view word) {
    while (const auto node = unreached.extract(word)) reached.push_back(node.mapped());
  };
  reach("operator");  // It is called without its name.
  for (const std::string& entry : program.entries) {
    const scan::TokenList code = scan::lex(entry).code;
    for (const scan::Token& token : code.tokens) reach(token.text);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (std::size_t done = 0; done < reached.size(); ++done) {
    const Stretch stretch = reached[done];
    for (std::size_t place = stretch.begin; place < stretch.end; ++place) reach((*stretch.code)[place].text);
  }
  return reached;
}

}  // namespace

std::map<std::string, std::string> macros_at_errors(const Program& program, std::string_view log) {
  std::map<std::string, std::string> places;
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t end = line.find("): error"), open = line.rfind('(', end);
    if (end == std::string::npos || open == std::string::npos || !is_number(line.substr(open + 1))) continue;
    const auto file = program.sources->files.find(line.substr(0, open));
    if (file == program.sources->files.end()) continue;
    // nvcc's log shows the line with its macros expanded, so it is looked up.
    const auto& originals = program.sources->for_nvcc;
    std::istringstream source(originals.contains(file->first) ? originals.at(file->first) : file->second);
    std::string text;
    for (auto left = std::stoul(line.substr(open + 1)); left > 0 && std::getline(source, text);) --left;
    for (const auto& [name, value] : program.defines) {
      if (has_word(text, name)) places.emplace(name, line.substr(0, end + 1));
    }
  }
  return places;
}

bool is_fixed_by_kernel(const Program& program, const std::string& name) {
  const scan::Outline outline(program.sources->files);
  const std::vector<Stretch> reached = reached_code(outline, program, name);
  if (std::ranges::any_of(reached, [&](const Stretch& code) { return code.fixes(name); })) return true;
  return std::ranges::any_of(outline.declarations(), [&](const scan::Declaration& one) {
    const bool has_own_scope =
        one.kind == scan::Declaration::Kind::function || (one.is_class() && one.token(0) != "enum");
    if (one.parent || (has_own_scope && !contains(one.names, name))) return false;
    return Stretch{one.code, one.begin, one.end}.fixes(name) &&
           std::ranges::any_of(reached, [&](const Stretch& code) { return code.uses(name, one.scope); });
  });
}

bool seems_declared(const Sources& sources, const std::string& name) {
  static const scan::Words before_values = scan::words_in("return case else do sizeof new const");
  static const scan::Words before_names = scan::words_in(". -> ::"),
                           after_names = scan::words_in(", ; ) = [ {");
  for (const FileMap* files : {&sources.files, &sources.for_nvcc}) {
    for (const auto& [file, text] : *files) {
      if (file.starts_with(kStandardPrefix) || text.find(name) == std::string::npos) continue;
      const scan::TokenList code = scan::lex(text).code;
      for (std::size_t place = 0; place < code.size(); ++place) {
        if (code[place] != name) continue;
        const scan::Token before = code[place - 1];
        if (before_names.contains(before.text) || code[place + 1] == "=") return true;
        if (before.is_word() && !before_values.contains(before.text)) return true;
        const bool may_end_type = before == "*" || before == "&" || before == ">" || before == ",";
        if (may_end_type && after_names.contains(code[place + 1].text)) return true;
      }
    }
  }
  return false;
}

std::string constant_definitions(const Program& program, const Route& route) {
  if (route.constants.empty()) return "";
  std::string text;
  for (const std::string& name : route.constants) {
    const std::string& value = program.defines.at(name);
    const bool is_type = scan::lex(value).code[0].is_word() && value != "true" && value != "false";
    text += fmt::format("{} {} = {};\n", is_type ? "using" : "constexpr auto", name, value);
  }
  // In a namespace, so that a global of the same name is an error only where it is used.
  return fmt::format("namespace __parameters {{\n{}}}\nusing namespace __parameters;\n", text);
}

void fill_conditions(FileMap& files, const Program& program, const Route& route) {
  if (route.constants.empty()) return;
  const FileMap written = files;
  const scan::Outline outline(written);
  const scan::Words macros = macros_in_conditions(outline);
  for (const scan::Outline::File& file : outline.files()) {
    std::string text;
    const char* copied = file.text.data();
    for (const std::string_view line : file.lexed.directives) {
      const scan::TokenList directive = scan::lex(line.substr(1)).code;
      if (!feeds_condition(directive, macros)) continue;
      if (directive[0] == "define" && contains(route.constants, directive[1].text)) continue;
      for (std::size_t place = 1; place < directive.size(); ++place) {
        const std::string_view word = directive[place].text;
        if (!contains(route.constants, word) || must_stay(directive, place)) continue;
        text.append(copied, word.data()) += program.defines.at(std::string(word));
        copied = word.data() + word.size();
      }
    }
    files[std::string(file.name)] = text.append(copied, file.text.data() + file.text.size());
  }
}

}  // namespace tilesmith
