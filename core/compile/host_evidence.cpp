#include "core/compile/host_evidence.hpp"

#include "core/compile/host_names.hpp"
#include "core/compile/standard_headers.hpp"

namespace tilesmith {

using scan::Declaration;
using Kind = Declaration::Kind;

bool is_marked_for_device(const scan::Outline& outline, const Declaration& declaration) {
  static const scan::Words marks =
      scan::words_in("__global__ __device__ __constant__ __shared__ __managed__");
  return outline.head_has(declaration, marks);
}

HostEvidence::HostEvidence(const scan::Outline& outline, const scan::Words& pardoned) : outline_(outline) {
  while (spread(pardoned)) {
  }
}

bool HostEvidence::at(const scan::TokenList& code, std::size_t place, bool with_calls) const {
  const scan::Token token = code[place], before = code[place - 1], next = code[place + 1];
  if (token == "<<<") return before != "operator";
  if (!token.is_word()) return false;
  if (const auto name = outline_.standard_name(code, place)) {
    if (before == "::" ? !is_provided(*name) : is_well_known_in_std(*name)) return true;
  }
  if (with_calls && (next == "(" || next == "<") && functions_.contains(token.text)) return true;
  if (before == "." || before == "->") return false;
  if (names_.contains(token.text) || macros_.contains(token.text)) return true;
  if (outline_.declares(token.text)) return false;
  const bool is_scope = next == "::" || before == "namespace" || code[place - 3] == "namespace";
  if (is_scope && is_host_namespace(token.text) && !outline_.opens_namespace(token.text)) return true;
  return (is_host_word(token.text) && (token != "throw" || next != "(" || code[place + 2] != ")")) ||
         (next == "(" && is_host_function(token.text));
}

bool HostEvidence::between(const scan::TokenList& code, std::size_t begin, std::size_t end,
                           bool with_calls) const {
  for (std::size_t place = begin; place < end; ++place) {
    if (code[place].branch == code[begin].branch && at(code, place, with_calls)) return true;
  }
  return false;
}

bool HostEvidence::in_head(const Declaration& declaration) const {
  return between(*declaration.code, declaration.begin, declaration.head_end, false);
}

bool HostEvidence::in(const Declaration& declaration) const {
  const scan::TokenList& code = *declaration.code;
  if (declaration.kind != Kind::type) {
    const bool marked = declaration.kind == Kind::function && outline_.head_has(declaration, {"__host__"});
    return marked || between(code, declaration.begin, declaration.end, true);
  }
  if (between(code, declaration.begin, declaration.brace(), false)) return true;
  return std::ranges::any_of(declaration.members, [this](const Declaration* member) {
    const bool shapes_class = member->kind == Kind::function
                                  ? outline_.head_has(*member, {"virtual", "override"})
                                  : member->kind == Kind::variable && !outline_.head_has(*member, {"static"});
    return shapes_class && in_head(*member);
  });
}

bool HostEvidence::spread(const scan::Words& pardoned) {
  const std::size_t known = names_.size() + macros_.size() + functions_.size();
  for (const auto& [name, definitions] : outline_.macros().all()) {
    const auto needs_host = [this](const scan::Macro* macro) {
      return between(macro->body, 0, macro->body.size(), true);
    };
    if (std::ranges::all_of(definitions, needs_host)) macros_.insert(name);
  }
  scan::Words host_functions, other_functions;
  for (const Declaration& declaration : outline_.declarations()) {
    const Kind kind = declaration.kind;
    const bool is_member_data = kind == Kind::variable && declaration.parent;
    const bool defines_name = kind == Kind::type || kind == Kind::alias || kind == Kind::variable;
    if (kind == Kind::function ? !declaration.has_body() : !defines_name || is_member_data) continue;
    const bool needs_host = !is_marked_for_device(outline_, declaration) && in(declaration);
    for (const std::string_view name : declaration.names) {
      if (kind == Kind::function) (needs_host ? host_functions : other_functions).insert(name);
      if (kind != Kind::function && needs_host && !pardoned.contains(name)) names_.insert(name);
    }
  }
  std::set_difference(host_functions.begin(), host_functions.end(), other_functions.begin(),
                      other_functions.end(), std::inserter(functions_, functions_.end()));
  return names_.size() + macros_.size() + functions_.size() > known;
}

}  // namespace tilesmith
