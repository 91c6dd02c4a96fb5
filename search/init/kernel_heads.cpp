#include "search/init/kernel_heads.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith::init {
namespace {

using scan::Span;
using scan::TokenList;

/// Whether each use has the form `name[...] =`, and with `index` in the brackets unless that is empty.
bool is_only_assigned(const scan::Declaration& kernel, std::string_view name, std::string_view index = "") {
  const TokenList& code = *kernel.code;
  bool is_used = false;
  for (std::size_t place = kernel.head_end; place < kernel.end; ++place) {
    if (code[place] != name || code[place - 1] == ".") continue;
    if (code[place + 1] != "[" || code[code.after(place + 1)] != "=") return false;
    if (!index.empty() && spell(code, {place + 2, code.after(place + 1) - 1}) != index) return false;
    is_used = true;
  }
  return is_used;
}

void reach_words(const scan::Outline& outline, const scan::Declaration& kernel,
                 std::set<std::string>& words) {
  std::multimap<std::string_view, std::pair<const TokenList*, Span>> meanings;
  for (const scan::Declaration& declaration : outline.declarations()) {
    if (declaration.parent != nullptr || outline.is_kernel(declaration)) continue;
    for (const std::string_view name : declaration.names)
      meanings.insert({name, {declaration.code, {declaration.begin, declaration.end}}});
  }
  for (const auto& [name, macros] : outline.macros().all()) {
    for (const scan::Macro* macro : macros) meanings.insert({name, {&macro->body, {0, macro->body.size()}}});
  }
  for (std::vector pending{std::pair{kernel.code, Span{kernel.begin, kernel.end}}}; !pending.empty();) {
    const TokenList& code = *pending.back().first;
    const Span span = pending.back().second;
    pending.pop_back();
    for (std::size_t place = span.begin; place < span.end; ++place) {
      const std::string_view word = code[place].text;
      if (word == "__launch_bounds__" && (code[place + 3] == ")" || code[place + 3] == ","))
        words.insert(fmt::format("{}({}", word, code[place + 2].text));
      if (word == "extern") words.insert(fmt::format("extern {}", code[place + 1].text));
      if (code[place + 1] == ".") words.insert(fmt::format("{}.{}", word, code[place + 2].text));
      if (!words.emplace(word).second) continue;
      for (auto [at, end] = meanings.equal_range(word); at != end; ++at) pending.push_back(at->second);
    }
  }
}

/// Empty unless the tokens are one, in brackets or not.
std::string whole_number(const TokenList& code, Span span) {
  static const std::regex number(R"(\(?(0|[1-9]\d{0,17})\)?)");
  const std::string text = spell(code, span);
  std::smatch match;
  return text.size() < 32 && std::regex_match(text, match, number) ? match.str(1) : "";
}

/// The macro that an `#ifndef` or an `#if !defined` asks for, or nothing.
std::string_view guarded_name(const TokenList& words) {
  if (words[0] == "ifndef") return words[1].text;
  const bool asks = words[1] == "!" && words[2] == "defined" && words.size() <= 6;
  return asks ? words[words[3] == "(" ? 4 : 3].text : "";
}

/// A definition under any other condition than its own guard may not hold, so a config must not force it.
void find_numbers(const scan::Outline& outline, const scan::Outline::File& file, bool is_main,
                  KernelUses& uses) {
  std::vector<std::string_view> guards;  // One for each open `#if`.
  for (const std::string_view directive : file.lexed.directives) {
    const TokenList words = scan::lex(directive.substr(1)).code;
    if (words[0].text.starts_with("if")) guards.push_back(guarded_name(words));
    if (words[0].text.starts_with("el") && !guards.empty()) guards.back() = "";
    if (words[0] == "endif" && !guards.empty()) guards.pop_back();
    if (words[0] != "define") continue;
    const std::string name(words[1].text), value = whole_number(words, {2, words.size()});
    if (words.size() == 2 && guards == std::vector{words[1].text}) guards.clear();  // An include guard.
    const bool is_guarded = guards == std::vector{words[1].text};
    const bool is_tested = is_main && contains(file.lexed.conditions, name, &scan::Token::text);
    const bool matters =
        uses.words.contains(name) ? is_guarded || (is_main && guards.empty()) : is_guarded && is_tested;
    if (matters && !value.empty() && outline.macros().contains(name) &&
        outline.macros().all().at(name).size() == 1)
      uses.numbers.emplace_back(name, value);
  }
}

bool defines_kernel(const scan::Outline& outline, const scan::Declaration& declaration) {
  const bool specialises = declaration.token(0) == "template" && declaration.token(2) == ">";
  return outline.is_kernel(declaration) && declaration.has_body() && !specialises;
}

/// The branches of an `#if` may each define a kernel. The shorter is often a stub for older GPUs.
bool has_longer_twin(const scan::Outline& outline, const scan::Outline::File& file,
                     const scan::Declaration& kernel) {
  const auto head = [](const scan::Declaration& one) {
    return one.scope + spell(*one.code, {one.begin, one.head_end});
  };
  const auto rank = [](const scan::Declaration& one) { return std::pair(one.end - one.begin, one.begin); };
  return std::ranges::any_of(file.declarations, [&](const scan::Declaration& other) {
    return other.names == kernel.names && defines_kernel(outline, other) && rank(other) > rank(kernel) &&
           head(other) == head(kernel);
  });
}

KernelHead read_head(const scan::Outline::File& file, const scan::Declaration& kernel) {
  const TokenList& code = *kernel.code;
  const std::string_view name = kernel.names[0];
  const auto line = 1 + std::count(file.text.data(), name.data(), '\n');
  KernelHead head{.name = kernel.scope + std::string(name), .place = fmt::format("{}:{}", file.name, line)};
  std::size_t place = kernel.begin;
  while (code[place].text.data() != name.data()) ++place;
  for (const Span item : template_items(kernel))
    head.template_parameters.push_back({read_parameter(code, item)});
  for (const Span item : list_items(code, place + 1)) {
    Declared& parameter = head.parameters.emplace_back(Declared{read_parameter(code, item)});
    parameter.only_assigned = is_only_assigned(kernel, parameter.name);
    parameter.one_for_each_block = is_only_assigned(kernel, parameter.name, "blockIdx.x");
  }
  return head;
}

}  // namespace

std::vector<KernelHead> find_kernels(const Sources& sources) {
  const scan::Outline outline(sources.files);
  std::vector<KernelHead> own, included;
  for (const scan::Outline::File& file : outline.files()) {
    for (const scan::Declaration& declaration : file.declarations) {
      if (defines_kernel(outline, declaration) && !has_longer_twin(outline, file, declaration))
        (file.name == sources.main ? own : included).push_back(read_head(file, declaration));
    }
  }
  own.insert(own.end(), included.begin(), included.end());
  return own;
}

KernelUses find_uses(const Sources& sources, const KernelHead& head) {
  const scan::Outline outline(sources.files);
  KernelUses uses;
  for (const scan::Outline::File& file : outline.files()) {
    for (const scan::Declaration& declaration : file.declarations) {
      if (defines_kernel(outline, declaration) && read_head(file, declaration).place == head.place)
        reach_words(outline, declaration, uses.words);
    }
  }
  for (const scan::Outline::File& file : outline.files())
    find_numbers(outline, file, file.name == sources.main, uses);
  return uses;
}

std::string number_behind(std::string_view text, const std::string& name) {
  const scan::Lexed lexed = scan::lex(text);
  std::string number;
  if (const scan::Macro* macro = find_in(lexed.macros, name, &scan::Macro::name))
    number = whole_number(macro->body, {0, macro->body.size()});
  const TokenList& code = lexed.code;
  for (std::size_t place = 0; place < code.size() && number.empty(); ++place) {
    if (code[place] == name && code[place + 1] == "=" && (code[place + 3] == ";" || code[place + 3] == ","))
      number = whole_number(code, {place + 2, place + 3});
  }
  return number.empty() ? name : number;
}

bool has_word(const std::string& text, const std::string& word) {
  return is_identifier(word) && text.find(word) != std::string::npos &&
         std::regex_search(text, std::regex("\\b" + word + "\\b"));
}

bool is_used_as_type(const Sources& sources, std::string_view word) {
  return std::ranges::any_of(sources.files, [word](const auto& file) {
    const TokenList code = scan::lex(file.second).code;
    for (std::size_t place = 0; place < code.size(); ++place) {
      if (code[place] == word && (code[place - 1] == "const" || is_name(code[place + 1]))) return true;
    }
    return false;
  });
}

}  // namespace tilesmith::init
