#include "core/compile/host_code.hpp"

#include <fmt/format.h>

#include "core/base/lists.hpp"
#include "core/compile/frameworks.hpp"
#include "core/compile/host_evidence.hpp"
#include "core/compile/host_names.hpp"

namespace tilesmith {
namespace {

using scan::Declaration;
using scan::Outline;
using scan::TokenList;
using Kind = Declaration::Kind;

/// From least to most that is kept. A function that keeps its head still takes part in overloading, so a call
/// to it fails instead of going to another one.
enum class Kept { nothing, head, all };

/// Starts from the device code and keeps what that names, then what those name, until nothing is added.
class Sieve {
 public:
  Sieve(const Outline& outline, const HostEvidence& evidence) : outline_(outline), evidence_(evidence) {
    for (const Declaration& declaration : outline.declarations()) {
      kept_[&declaration] = Kept::nothing;
      if (outline.is_kernel(declaration)) kernels_.insert(declaration.names[0]);
    }
    while (sift()) {
    }
  }

  Kept kept(const Declaration& declaration) const { return kept_.at(&declaration); }

  /// True if code that is kept uses this name or declares it.
  bool needs(std::string_view name) const { return named_.contains(name) || declared_.contains(name); }

 private:
  bool sift() {
    bool grew = false;
    for (const Declaration& declaration : outline_.declarations()) {
      if (kept(declaration) == Kept::all) continue;
      if (declaration.parent && kept(*declaration.parent) != Kept::all) continue;
      const Kept verdict = judge(declaration);
      if (verdict <= kept(declaration)) continue;
      kept_[&declaration] = verdict;
      note_names(declaration, verdict);
      grew = true;
    }
    return grew;
  }

  Kept judge(const Declaration& declaration) const {
    if (declaration.kind == Kind::macro_call)
      return only_launches(declaration.token(0).text) ? Kept::nothing : Kept::all;
    if (is_marked_for_device(outline_, declaration)) return Kept::all;
    const auto unless = [](bool hidden) { return hidden ? Kept::nothing : Kept::all; };
    const bool is_named = std::ranges::any_of(
        declaration.names, [this](std::string_view name) { return named_.contains(name); });
    switch (declaration.kind) {
      case Kind::function:
        return judge_function(declaration);
      case Kind::instantiation:
        return Kept::nothing;
      case Kind::specialization:
        return unless(evidence_.in_head(declaration));
      case Kind::variable:
        if (declaration.parent && !outline_.head_has(declaration, {"static"})) return Kept::all;
        return unless((!is_named || !is_constant(declaration)) && evidence_.in(declaration));
      case Kind::type:
      case Kind::alias:
        if (declaration.token(1) == "namespace") return unless(evidence_.in(declaration));
        return unless(!is_named && !declaration.names.empty() && evidence_.in(declaration));
      default:
        return unless(is_host_block(declaration));
    }
  }

  /// A macro of a header that was not read, with what follows it, as in `PYBIND11_MODULE(name, m) { ... }`.
  static bool is_host_block(const Declaration& declaration) {
    return !declaration.parent && declaration.token(1) == "(" &&
           is_framework_macro(declaration.token(0).text) && declaration.code->balanced &&
           (*declaration.code)[declaration.end - 1].branch == declaration.token(0).branch;
  }

  bool is_constant(const Declaration& declaration) const {
    return declaration.parent || outline_.head_has(declaration, {"const", "constexpr"});
  }

  Kept judge_function(const Declaration& function) const {
    const std::string_view name = function.names[0];
    const Declaration* owner = function.parent;
    const bool constructs = owner != nullptr && !owner->names.empty() && owner->names[0] == name;
    const bool is_virtual = outline_.head_has(function, {"virtual", "override"});
    // The language calls these with no name in sight.
    const bool implicit =
        constructs || is_virtual || name == "operator" || name == "begin" || name == "end" || name == "get";
    if (evidence_.in_head(function)) return is_virtual ? Kept::all : Kept::nothing;
    const bool is_named = implicit || named_.contains(name);
    if (outline_.head_has(function, {"constexpr", "consteval"}))
      return is_named || !evidence_.in(function) ? Kept::all : Kept::nothing;

    // A launch wrapper often has the name of its kernel, which would make `entry` ambiguous.
    if (!is_named || (owner == nullptr && kernels_.contains(name))) return Kept::nothing;
    if (!function.has_body()) return Kept::all;
    const bool is_called = constructs ? named_.contains(name) : implicit || called_.contains(name);
    if (is_called && !evidence_.in(function)) return Kept::all;
    return function.qualified ? Kept::nothing : Kept::head;
  }

  /// True for a macro that only defines or instantiates host functions, such as launch wrappers.
  bool only_launches(std::string_view name) const {
    if (!outline_.macros().contains(name)) return false;
    for (const scan::Macro* macro : outline_.macros().all().at(name)) {
      for (const Declaration& part : scan::split_declarations(macro->body, outline_.macros())) {
        const auto tokens = macro->body.tokens.begin();
        const auto end = tokens + static_cast<std::ptrdiff_t>(part.end);
        const bool launches = part.kind == Kind::function &&
                              std::find(tokens + static_cast<std::ptrdiff_t>(part.begin), end, "<<<") != end;
        if ((!launches && part.kind != Kind::instantiation) || is_marked_for_device(outline_, part))
          return false;
      }
    }
    return true;
  }

  void note_names(const Declaration& declaration, Kept verdict) {
    const TokenList& code = *declaration.code;
    if (declaration.kind == Kind::forward) return;
    if (declaration.kind != Kind::function)
      declared_.insert(declaration.names.begin(), declaration.names.end());
    std::size_t end = verdict == Kept::head ? declaration.head_end : declaration.end;
    if (declaration.is_class()) end = std::min(end, declaration.brace());  // Members go one by one.
    bool is_own_name = !declaration.names.empty();
    for (std::size_t place = declaration.begin; place < end; ++place) {
      if (is_own_name && code[place] == declaration.names[0]) {
        is_own_name = false;
      } else {
        note_name(code, place);
      }
    }
  }

  void note_name(const TokenList& code, std::size_t place) {
    std::vector<const TokenList*> bodies;
    const auto note = [&](const TokenList& list, std::size_t at) {
      const std::string_view word = list[at].text;
      if (!list[at].is_word()) return;
      const scan::Token next = list[at + 1];
      if (next == "(" || next == "<" || next.text.empty() || list[at - 1] == "&") called_.insert(word);
      if (!named_.insert(word).second || !outline_.macros().contains(word)) return;
      for (const scan::Macro* macro : outline_.macros().all().at(word)) bodies.push_back(&macro->body);
    };
    note(code, place);
    while (!bodies.empty()) {
      const TokenList& body = *bodies.back();
      bodies.pop_back();
      for (std::size_t at = 0; at < body.size(); ++at) note(body, at);
    }
  }

  const Outline& outline_;
  const HostEvidence& evidence_;
  std::map<const Declaration*, Kept> kept_;
  scan::Words kernels_, named_, called_, declared_;
};

/// Copies a file, leaving parts out. All line breaks and directives stay.
class Eraser {
 public:
  explicit Eraser(const Outline::File& file) : file_(file), copied_(file.text.data()) {}

  /// Parts must come in order.
  void erase(std::size_t first_token, std::size_t end_token, std::string_view replacement) {
    const char* from = file_.lexed.code[first_token].text.data();
    const std::string_view last = file_.lexed.code[end_token - 1].text;
    const char* const to = last.data() + last.size();
    text_.append(copied_, from) += replacement;
    const auto& directives = file_.lexed.directives;
    auto directive = std::partition_point(directives.begin(), directives.end(),
                                          [from](std::string_view one) { return one.data() < from; });
    for (; directive != directives.end() && directive->data() < to; ++directive) {
      text_.append(std::count(from, directive->data(), '\n'), '\n') += *directive;
      from = directive->data() + directive->size();
    }
    text_.append(std::count(from, to, '\n'), '\n');
    copied_ = to;
  }

  std::string finish() && { return std::move(text_.append(copied_, file_.text.data() + file_.text.size())); }

 private:
  const Outline::File& file_;
  const char* copied_;
  std::string text_;
};

std::string without_host_code(const Outline& outline, const Outline::File& file, const Sieve& sieve) {
  const TokenList& code = file.lexed.code;
  Eraser eraser(file);
  for (const Declaration& declaration : file.declarations) {
    if (declaration.parent && sieve.kept(*declaration.parent) != Kept::all) continue;
    const Kept kept = sieve.kept(declaration);
    if (kept == Kept::nothing) {
      eraser.erase(declaration.begin, declaration.end, "");
    } else if (declaration.kind == Kind::function && !is_marked_for_device(outline, declaration)) {
      // NVRTC refuses even the head of a function that is only `__host__`.
      for (std::size_t place = declaration.begin; place < declaration.head_end; ++place) {
        const std::string_view word = code[place].text;
        const bool stands_for_it = !outline.macros().has_parameters(word) &&
                                   outline.macros().can_give(word, {"__host__"}) &&
                                   !outline.macros().can_give(word, {"constexpr", "static"});
        if (stands_for_it) eraser.erase(place, place + 1, "");
      }
      if (kept == Kept::head) eraser.erase(declaration.head_end, declaration.end, ";");
    }
  }
  return std::move(eraser).finish();
}

/// nvcc needs nothing hidden. But without these bodies, it instantiates no kernel that only a launcher names,
/// and an edit to one outdates no trial.
std::string without_host_bodies(const Outline& outline, const Outline::File& file, const Sieve& sieve) {
  Eraser eraser(file);
  for (const Declaration& function : file.declarations) {
    // A block that registers a launcher would refer to the bodies.
    if (function.kind == Kind::other && !function.parent && sieve.kept(function) == Kept::nothing)
      eraser.erase(function.begin, function.end, "");
    if (function.kind != Kind::function || !function.has_body() || sieve.kept(function) == Kept::all)
      continue;
    if (function.parent && sieve.kept(*function.parent) != Kept::all) continue;
    if (outline.head_has(function, {"constexpr", "consteval", "auto", "decltype", "friend"})) continue;
    // A member cannot be declared again outside its class.
    eraser.erase(function.qualified ? function.begin : function.head_end, function.end,
                 function.qualified ? "" : ";");
  }
  return std::move(eraser).finish();
}

/// Without any, a function with no mark is taken for device code, as NVRTC's `-default-device` has it.
bool has_host_code(const Outline& outline) {
  const HostEvidence evidence(outline, {});
  return std::ranges::any_of(outline.declarations(), [&](const Declaration& declaration) {
    if (declaration.kind == Kind::other) return is_framework_macro(declaration.token(0).text);
    if (is_marked_for_device(outline, declaration)) return false;
    const bool is_main = declaration.kind == Kind::function && declaration.names[0] == "main";
    return is_main || (declaration.kind != Kind::specialization && evidence.in(declaration));
  });
}

void record_host_functions(const Outline::File& file, const Sieve& sieve, Sources& sources) {
  for (const Declaration& declaration : file.declarations) {
    if (declaration.kind != Kind::function || !declaration.has_body() || sieve.kept(declaration) == Kept::all)
      continue;
    const char* start = declaration.token(0).text.data();
    sources.host_functions.emplace(
        declaration.names[0],
        fmt::format("{}({})", file.name, 1 + std::count(file.text.data(), start, '\n')));
  }
}

/// Notes the first argument of each `cudaMemcpyToSymbol`.
void record_host_fills(const TokenList& code, Sources& sources) {
  for (std::size_t place = 0; place < code.size(); ++place) {
    if (!code[place].text.starts_with("cudaMemcpyToSymbol") || code[place + 1] != "(") continue;
    std::size_t name = place + 2;
    while (code[name] == "::" || code[name + 1] == "::") ++name;
    if (code[name].is_word()) sources.host_filled.emplace_back(code[name].text);
  }
}

}  // namespace

void hide_host_code(Sources& sources) {
  const FileMap written = sources.files;
  const Outline outline(written);
  if (!has_host_code(outline)) return;
  const bool has_all_headers = absent_headers(sources).empty();  // Else nvcc could not read the host code.
  // A name that device code needs keeps its declaration, and so must whatever is declared with it.
  for (scan::Words pardoned;;) {
    const HostEvidence evidence(outline, pardoned);
    const Sieve sieve(outline, evidence);
    const std::size_t before = pardoned.size();
    for (const std::string_view name : evidence.names()) {
      if (sieve.needs(name)) pardoned.insert(name);
    }
    if (pardoned.size() > before) continue;
    for (const Outline::File& file : outline.files()) {
      sources.files[std::string(file.name)] = without_host_code(outline, file, sieve);
      if (std::string text = without_host_bodies(outline, file, sieve);
          has_all_headers && text != sources.files[std::string(file.name)])
        sources.for_nvcc[std::string(file.name)] = std::move(text);
      record_host_functions(file, sieve, sources);
      record_host_fills(file.lexed.code, sources);
    }
    return;
  }
}

}  // namespace tilesmith
