#include "core/compile/scan/outline.hpp"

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
      const bool borrowed = code[declaration.begin] == "using" && code[declaration.begin + 2] == "::";
      if (borrowed || declaration.kind == Declaration::Kind::specialization) continue;
      declared_.insert(declaration.names.begin(), declaration.names.end());
      if (declaration.scope == "std::" && !declaration.parent)
        declared_in_std_.insert(declaration.names.begin(), declaration.names.end());
    }
    for (std::size_t place = 0; place < code.size(); ++place) {
      if (code[place] == "namespace" && code[place + 1] == "std") uses_namespace_std_ = true;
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

bool Outline::head_has(const TokenList& code, const Declaration& declaration, const Words& words) const {
  for (std::size_t place = declaration.begin; place < declaration.head_end; ++place) {
    if (macros_.can_give(code[place].text, words)) return true;
  }
  return false;
}

std::vector<std::string> Outline::kernel_names() const {
  std::set<std::string> names;
  for (const File& file : files_) {
    for (const Declaration& declaration : file.declarations) {
      if (declaration.kind == Declaration::Kind::function &&
          head_has(file.lexed.code, declaration, {"__global__"})) {
        names.insert(declaration.scope + std::string(declaration.names[0]));
      }
    }
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> Outline::blank_constants() const {
  std::vector<std::string> names;
  for (const File& file : files_) {
    const TokenList& code = file.lexed.code;
    for (const Declaration& declaration : file.declarations) {
      bool is_blank =
          declaration.kind == Declaration::Kind::variable && head_has(code, declaration, {"__constant__"});
      for (std::size_t place = declaration.begin; is_blank && place < declaration.end; ++place)
        is_blank = code[place] != "=" && code[place] != "{";
      if (!is_blank) continue;
      for (const std::string_view name : declaration.names)
        names.push_back(declaration.scope + std::string(name));
    }
  }
  return names;
}

}  // namespace tilesmith::scan
