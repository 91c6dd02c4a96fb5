#include "core/compile/sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/lists.hpp"
#include "core/base/serialize.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/frameworks.hpp"
#include "core/compile/host_code.hpp"
#include "core/compile/host_names.hpp"
#include "core/compile/predefined.hpp"
#include "core/compile/scan/expansion.hpp"
#include "core/compile/scan/tokens.hpp"
#include "core/compile/standard_headers.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

/// What follows the directive's name, if the line is that directive.
std::optional<std::string_view> operand_of_directive(std::string_view line, std::string_view directive) {
  for (const std::string_view word : {std::string_view("#"), directive, std::string_view()}) {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
    if (!line.starts_with(word)) return std::nullopt;
    line.remove_prefix(word.size());
  }
  return line.empty() ? std::nullopt : std::optional(line);
}

/// The name that `text` begins with, with its quotes or brackets. Empty if there is none.
std::string_view leading_header(std::string_view text) {
  if (!text.starts_with('"') && !text.starts_with('<')) return {};
  const std::size_t end = text.find(text[0] == '"' ? '"' : '>', 1);
  return end == std::string_view::npos ? std::string_view() : text.substr(0, end + 1);
}

/// The name in an `#include` line, or the macros that stand for it.
std::optional<std::string_view> included_name(std::string_view line) {
  const auto operand = operand_of_directive(line, "include");
  if (!operand) return std::nullopt;
  if (const std::string_view header = leading_header(*operand); !header.empty()) return header;
  if (operand->starts_with('"') || operand->starts_with('<')) return std::nullopt;
  const std::string_view macros =
      operand->substr(0, std::min({operand->find("//"), operand->find("/*"), operand->find("*/")}));
  return macros.substr(0, macros.find_last_not_of(" \t") + 1);
}

std::string bare(std::string_view header) {
  return std::string(header.substr(1, header.size() - 2));
}

[[noreturn]] void fail_to_read(const fs::path& file) {
  throw InputError(fmt::format("cannot read {}; paths are relative to the config", file.string()));
}

class SourceCollector {
 public:
  struct File {
    std::string name;  // The same for every path that leads to the file.
    std::string text;
  };
  using Open = std::function<std::optional<File>(const fs::path&)>;

  SourceCollector(Open open, std::vector<fs::path> include_dirs, std::vector<fs::path> frameworks = {})
      : open_(std::move(open)), include_dirs_(std::move(include_dirs)), frameworks_(std::move(frameworks)) {}

  /// Nothing if `main` cannot be read.
  std::optional<Sources> collect(const fs::path& main, const std::vector<fs::path>& linked = {},
                                 const std::vector<std::string>& given_macros = {}) && {
    std::string forced;
    for (const std::string& line : given_macros) {
      note_definition(line);
      if (included_name(line)) forced += line + '\n';
    }
    // A macro that spells an include may be defined in a file that is read later.
    do {
      sources_ = {};
      has_new_definitions_ = false;
      const auto name = add(main);
      if (!name) return std::nullopt;
      sources_.main = *name;
      if (!forced.empty()) sources_.files[kForcedIncludesFile] = rewrite(forced, main.parent_path());
      for (const fs::path& path : linked) {
        const auto other = add(path);
        if (!other) fail_to_read(path);
        if (*other != *name) add_once(sources_.linked, *other);
      }
    } while (has_macro_include_ && has_new_definitions_);
    if (has_macro_include_ || !forced.empty()) sources_.given_macros = given_macros;
    if (uses_framework_) record_framework_folders(frameworks_, sources_);
    for (const std::string& name : absent_) aliases_.erase(name);
    sources_.files.merge(aliases_);
    return std::move(sources_);
  }

 private:
  std::optional<std::string> add(const fs::path& path) {
    std::optional<File> file = open_(path);
    if (!file) return std::nullopt;
    if (sources_.files.try_emplace(file->name).second) {
      if (file->text.starts_with("\xEF\xBB\xBF")) file->text.erase(0, 3);
      sources_.files[file->name] = rewrite(file->text, path.parent_path());
    }
    return file->name;
  }

  std::string rewrite(const std::string& text, const fs::path& folder) {
    std::string result;
    std::istringstream lines(text);
    std::string whole_line;  // With the lines that continue it.
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();
      whole_line.append(line, 0, line.size() - (line.ends_with('\\') ? 1 : 0));
      if (!line.ends_with('\\')) note_definition(std::exchange(whole_line, ""));
      if (const auto written = included_name(line)) {
        line.replace(0, written->data() - line.data() + written->size(), directive_for(*written, folder));
      } else {
        answer_has_include(line, folder);
      }
      result += line + '\n';
    }
    return result;
  }

  void note_definition(const std::string& line) {
    const auto text = operand_of_directive(line, "define");
    if (!text) return;
    const std::size_t end = std::min(text->find_first_of(" \t("), text->size());
    if (definitions_[std::string(text->substr(0, end))].emplace(text->substr(end)).second)
      has_new_definitions_ = true;
  }

  /// The compiler knows the sources' files and the stand-ins by other names. It can answer for the rest.
  void answer_has_include(std::string& line, const fs::path& folder) {
    constexpr std::string_view kAsk = "__has_include";
    for (std::size_t at = 0; (at = line.find(kAsk, at)) != std::string::npos; ++at) {
      const std::size_t open = line.find_first_not_of(" \t", at + kAsk.size());
      if (open == std::string::npos || line[open] != '(') continue;
      const scan::TokenList code = scan::lex(std::string_view(line).substr(open)).code;
      const scan::Token last = code[code.after(0) - 1];
      if (last != ")") continue;
      const std::size_t close = last.text.data() - line.data();
      const std::string operand(code[1].text.data(), last.text.data());
      const std::string literal(leading_header(operand));
      has_macro_include_ = has_macro_include_ || literal.empty();
      const auto headers = literal.empty() ? scan::header_names(operand, definitions_) : std::set{literal};
      const auto is_known = [&](const std::string& header) {
        if (header.empty()) return false;
        const std::string name = bare(header);
        return find_in_framework(name) || find_own(header, folder) || stand_in_for(name) ||
               is_standard_host_header(name);
      };
      const auto known = static_cast<std::size_t>(std::ranges::count_if(headers, is_known));
      if (known > 0 && known == headers.size()) {
        line.replace(at, close + 1 - at, "(1)");
      } else if (headers.size() > 1) {
        // The compiler answers, from the names that an include of these macros would give it.
        for (const std::string& header : headers) {
          if (!header.empty() && !is_known(header)) absent_.insert(bare(header));
        }
        if (std::string directive = directive_for_macro(operand, folder); directive.starts_with("#error")) {
          line = std::move(directive);
          return;
        }
      }
    }
  }

  /// The compiler must not find a file that the digest lacks. An `#error` is harmless in an inactive branch.
  std::string directive_for(std::string_view written, const fs::path& folder) {
    if (leading_header(written).empty()) return directive_for_macro(std::string(written), folder);
    if (const auto name = find_in_framework(bare(written)) ? std::nullopt : resolve(written, folder))
      return "#include <" + *name + ">";
    if (is_host_header(bare(written)))
      return fmt::format("{}{}{}", kHostOnlyInclude, written, kEndOfHostOnly);
    return fmt::format("{}{}{}", kLostInclude, written, kEndOfLost);
  }

  /// Of several files that it may name, the compiler picks one, by the name that the macro gives it.
  std::string directive_for_macro(const std::string& macros, const fs::path& folder) {
    has_macro_include_ = true;
    const auto headers = scan::header_names(macros, definitions_);
    if (headers.empty()) return fmt::format("{}{}{}", kLostInclude, macros, kEndOfLost);
    if (headers.size() == 1) return directive_for(*headers.begin(), folder);
    for (const std::string& header : headers) {
      if (header.empty()) continue;
      if (bare(header).starts_with('/')) {
        add(bare(header));  // The compiler reads it in place, but the digest must cover it.
        continue;
      }
      if (is_toolkit_header(bare(header))) continue;
      const std::string directive = directive_for(header, folder) + "\n";
      if (directive == "#include <" + bare(header) + ">\n") continue;
      if (aliases_.try_emplace(bare(header), directive).first->second != directive ||
          sources_.files.contains(bare(header)))
        return fmt::format("#error {} may give {}, which names several files; rename one", macros, header);
    }
    return "#include " + macros;
  }

  bool find_in_framework(const std::string& header) {
    const auto has_it = [&](const fs::path& folder) {
      std::error_code ignored;
      return fs::is_regular_file(folder / header, ignored);
    };
    const bool is_found = is_framework_header(header) && std::ranges::any_of(frameworks_, has_it);
    uses_framework_ = uses_framework_ || is_found;
    return is_found;
  }

  std::optional<std::string> find_own(std::string_view written, const fs::path& folder) {
    if (written[0] == '"') {
      if (auto found = add(folder / bare(written))) return found;
    }
    for (const fs::path& dir : include_dirs_) {
      if (auto found = add(dir / bare(written))) return found;
    }
    return std::nullopt;
  }

  std::optional<std::string> resolve(std::string_view written, const fs::path& folder) {
    if (auto found = find_own(written, folder)) return found;
    const std::string name = bare(written);
    if (const auto stand_in = stand_in_for(name)) {
      add_stand_in(*stand_in, sources_.files);
    } else if (is_host_header(name) || !is_toolkit_header(name)) {
      return std::nullopt;
    }
    add_once(sources_.toolkit_headers, name);
    return kToolkitPrefix + name;
  }

  Open open_;
  std::vector<fs::path> include_dirs_, frameworks_;
  Sources sources_;
  FileMap aliases_;
  std::set<std::string> absent_;  // `__has_include` must not find an alias for these.
  scan::Definitions definitions_;
  bool has_macro_include_ = false, has_new_definitions_ = false, uses_framework_ = false;
};

Sources with_digest(Sources sources) {
  Json digests = Json::array();
  for (const auto& [name, text] : sources.files) digests.push_back({name, digest(text)});
  for (const std::string& name : sources.host_filled) digests.push_back(name);
  for (const auto& [name, text] : sources.for_nvcc) digests.push_back({name, digest(text)});
  if (!sources.linked.empty()) digests.push_back(sources.linked);
  sources.digest = digest(json_text(Json{sources.main, digests, sources.implied_headers}));
  return sources;
}

Sources collect_from_disk(const fs::path& main, const std::vector<fs::path>& include_dirs,
                          const std::vector<fs::path>& linked, const std::vector<std::string>& given_macros) {
  const auto open = [&main](const fs::path& path) -> std::optional<SourceCollector::File> {
    constexpr std::size_t kMostSourceBytes = 64 << 20;
    std::optional<std::string> text = read_file(path, kMostSourceBytes);
    if (!text) return std::nullopt;
    const fs::path name = fs::canonical(path).lexically_relative(fs::canonical(main).parent_path());
    return SourceCollector::File{name.string(), *std::move(text)};
  };
  std::optional<Sources> sources = SourceCollector(open, include_dirs, find_framework_folders(include_dirs))
                                       .collect(main, linked, given_macros);
  if (!sources) fail_to_read(main);
  sources->is_users = true;
  return *std::move(sources);
}

}  // namespace

TILESMITH_JSON_FIELDS(Sources, main, files, toolkit_headers, implied_headers, host_functions, host_filled,
                      digest, is_users, linked, for_nvcc, given_macros)

Sources read_sources(const fs::path& main, const std::vector<fs::path>& include_dirs,
                     const std::vector<fs::path>& linked, const std::vector<std::string>& given_macros) {
  Sources sources = collect_from_disk(main, include_dirs, linked, given_macros);
  hide_host_code(sources);
  fit_stand_ins(sources);
  add_predefined_macros(sources);
  return with_digest(std::move(sources));
}

Sources read_whole_sources(const fs::path& main, const std::vector<fs::path>& include_dirs,
                           const std::vector<std::string>& given_macros) {
  return with_digest(collect_from_disk(main, include_dirs, {}, given_macros));
}

Sources pick_sources(const std::string& main, const FileMap& files) {
  const auto open = [&files](const fs::path& path) -> std::optional<SourceCollector::File> {
    const auto file = files.find(path.lexically_normal().string());
    if (file == files.end()) return std::nullopt;
    return SourceCollector::File{file->first, file->second};
  };
  std::optional<Sources> sources = SourceCollector(open, {""}).collect(main);
  if (!sources) throw InputError(fmt::format("'{}' is not among the plugin's files", main));
  return with_digest(*std::move(sources));
}

}  // namespace tilesmith
