#include "core/compile/scan/outline.hpp"

#include <algorithm>

#include "core/base/lists.hpp"

namespace tilesmith::scan {

Outline::Outline(const FileMap& files) {
  for (const auto& [name, text] : files) {
    if (name.starts_with(kStandardPrefix)) continue;
    const Lexed& lexed = files_.emplace_back(File{name, text, lex(text)}).lexed;
    for (const Macro& macro : lexed.macros) macros_.add(macro);
  }
  for (File& file : files_) {
    const TokenList& code = file.lexed.code;
    file.declarations = split_declarations(code, macros_);
    for (const Declaration& declaration : file.declarations) {
      declarations_.emplace_back(declaration);
      const bool borrowed = declaration.token(0) == "using" &&
                            (declaration.token(1) == "namespace" || declaration.token(2) == "::");
      if (borrowed || declaration.kind == Declaration::Kind::specialization) continue;
      declared_.insert(declaration.names.begin(), declaration.names.end());
      if (declaration.scope == "std::" && !declaration.parent)
        declared_in_std_.insert(declaration.names.begin(), declaration.names.end());
    }
    for (std::size_t place = 0; place < code.size(); ++place) {
      if (code[place] == "namespace" && code[place + 1] == "std") uses_namespace_std_ = true;
      const bool opens = code[place] == "namespace" && code[place - 1] != "using" && code[place + 2] != "=";
      if (opens) namespaces_.insert(code[place + 1].text);
    }
  }
}

std::optional<std::string_view> Outline::standard_name(const TokenList& code, std::size_t place) const {
  const std::string_view word = code[place].text;
  if (!code[place].is_word()) return std::nullopt;
  const Token before = code[place - 1];
  if (before != "::") {
    const bool found = uses_namespace_std_ && before != "." && before != "->" && !declares(word);
    return found ? std::optional(word) : std::nullopt;
  }
  const bool in_cuda = code[place - 3] == "::" && code[place - 4] == "cuda";
  if (code[place - 2] != "std" || in_cuda || declared_in_std_.contains(word)) return std::nullopt;
  return word;
}

bool Outline::head_has(const Declaration& declaration, const Words& words) const {
  for (std::size_t place = declaration.begin; place < declaration.head_end; ++place) {
    if (macros_.can_give((*declaration.code)[place].text, words)) return true;
  }
  return false;
}

bool Outline::is_kernel(const Declaration& declaration) const {
  return declaration.kind == Declaration::Kind::function && head_has(declaration, {"__global__"});
}

std::vector<std::string> Outline::kernel_names() const {
  std::set<std::string> names;
  for (const Declaration& declaration : declarations_) {
    if (is_kernel(declaration)) names.insert(declaration.scope + std::string(declaration.names[0]));
  }
  return {names.begin(), names.end()};
}

bool Outline::has_device_variable() const {
  return std::ranges::any_of(declarations_, [this](const Declaration& declaration) {
    return declaration.kind != Declaration::Kind::function && !declaration.has_body() &&
           head_has(declaration, {"__constant__", "__device__", "__managed__"});
  });
}

bool Outline::initialises(std::string_view variable) const {
  const std::string_view name = variable.substr(variable.rfind(':') + 1);
  const std::string_view scope = variable.substr(0, variable.size() - name.size());
  bool found = false;
  for (const Declaration& declaration : declarations_) {
    const TokenList& code = *declaration.code;
    const bool in_scope = declaration.parent
                              ? scope.starts_with(declaration.scope) && scope != declaration.scope
                              : scope == declaration.scope;
    if (!in_scope || !contains(declaration.names, name) || head_has(declaration, {"extern"})) continue;
    std::size_t place = declaration.end;
    for (std::size_t at = declaration.begin; at < place; at = code.after(at)) {
      if (code[at] == name) place = at + 1;
    }
    while (code[place] == "[") place = code.after(place);
    if (code[place] != "=" && code[place] != "{") return false;
    found = true;
  }
  return found;
}

}  // namespace tilesmith::scan
