#include "core/compile/collisions.hpp"

#include <fmt/format.h>

#include <sstream>

#include "core/base/lists.hpp"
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
  for (const scan::Declaration& kernel : outline.declarations()) {
    const auto names_it = [&](const std::string& entry) { return has_word(entry, kernel.names[0]); };
    if (!outline.is_kernel(kernel) || std::ranges::none_of(program.entries, names_it)) continue;
    const scan::TokenList& code = *kernel.code;
    for (std::size_t place = kernel.begin; place < kernel.end; ++place) {
      if (code[place] != name || code[place + 1] != "=" || !code[place - 1].is_word()) continue;
      const scan::Token after = code[place + 3];
      if (code[place - 1] == "using" ||
          (is_number(code[place + 2].text) && (after == ";" || after == "," || after == ">")))
        return true;
    }
  }
  return false;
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
