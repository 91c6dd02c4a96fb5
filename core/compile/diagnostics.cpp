#include "core/compile/diagnostics.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/erase.hpp>
#include <regex>
#include <sstream>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/compile/frameworks.hpp"
#include "core/compile/ptx.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith {
namespace {

/// The start of the first line from `from` on that reports an error, whichever tool wrote it.
std::size_t next_error(std::string_view log, std::size_t from) {
  static const std::regex form(
      R"(^(\S.*?: (catastrophic |fatal )?error\b|(ptxas|nvlink|nvcc)\b.*?\b(error|fatal) *:))");
  for (std::size_t end = 0; from < log.size(); from = end + 1) {
    end = std::min(log.find('\n', from), log.size());
    const std::string_view line = log.substr(from, std::min<std::size_t>(end - from, 1000));
    if (std::regex_search(line.begin(), line.end(), form)) return from;
  }
  return std::string_view::npos;
}

/// Each of the compiler's messages is a paragraph.
std::string without_warnings(std::string_view log) {
  std::string kept;
  for (std::size_t from = 0, end = 0; from < log.size(); from = end + 2) {
    end = std::min(log.find("\n\n", from), log.size());
    const std::string_view message = log.substr(from, end - from);
    const bool warns = message.substr(0, message.find('\n')).find(": warning") != std::string_view::npos ||
                       message.starts_with("Remark:");
    if (!warns || next_error(message, 0) != std::string_view::npos) kept.append(message) += "\n\n";
  }
  return kept.substr(0, kept.find_last_not_of('\n') + 1);
}

/// The log's first two errors. Warnings ahead of them, and the errors that they cause, would hide them.
std::string first_errors(std::string_view log) {
  const std::size_t first = next_error(log, 0);
  if (first == std::string_view::npos) return shorten(log, 2000);
  log.remove_prefix(first);
  if (log.starts_with("ptxas") || log.starts_with("nvlink")) return first_error(log);
  const std::size_t second = next_error(log, log.find('\n'));
  log = log.substr(0, next_error(log, log.find('\n', second)));
  return shorten(without_warnings(log), 2000);
}

/// What follows `phrase` in `text`, up to the character `end`. Empty without the phrase.
std::string_view text_after(std::string_view text, std::string_view phrase, char end) {
  const std::size_t start = text.find(phrase);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + phrase.size());
  return text.substr(0, text.find(end));
}

std::string without_spaces(std::string_view text) {
  return boost::erase_all_copy(std::string(text), " ");
}

/// The longest of `names` that is part of `expression`, or nothing.
std::string longest_within(std::string_view expression, const std::vector<std::string>& names) {
  std::string found;
  for (const std::string& name : names) {
    if (name.size() > found.size() &&
        without_spaces(expression).find(without_spaces(name)) != std::string::npos)
      found = name;
  }
  return found;
}

/// The text has the kernel, but a condition or a macro keeps it from this compiler.
bool misses_written_kernel(const Program& program, std::string_view error) {
  return error.ends_with("is undefined") && contains(scan::Outline(program.sources->files).kernel_names(),
                                                     text_after(error, "identifier \"", '"'));
}

std::string explain_entry(const Program& program, const std::string& entry, std::string_view reason) {
  const std::string& file = program.sources->main;
  const std::vector<std::string> kernels = scan::Outline(program.sources->files).kernel_names();
  const std::string name = without_spaces(entry.substr(0, entry.find('<')));
  if (contains(kernels, name) && !program.sources->linked.empty() && reason.ends_with("is undefined"))
    return fmt::format("`entry` is '{}', but {} has no such kernel; put the kernel's file first in `source`",
                       entry, file);
  if (misses_written_kernel(program, reason))
    return fmt::format(
        "`entry` is '{}', but the compiler does not see that kernel in {}; if it is inside an #if, define "
        "the macro that it tests",
        entry, file);
  if (kernels.empty() || contains(kernels, name)) {
    const bool several = reason.starts_with("cannot determine which instance of");
    const char* advice = !several ? ""
                         : reason.find("template") != std::string_view::npos
                             ? "; check its template arguments"
                             : "; pick one with a cast, such as (void (*)(float*))name";
    return fmt::format("`entry` is '{}', which names no one kernel of {}: {}{}", entry, file, reason, advice);
  }
  const auto in_namespace =
      std::ranges::find_if(kernels, [&](const std::string& kernel) { return kernel.ends_with("::" + name); });
  return fmt::format("`entry` is '{}', but {} has no such kernel; {}", entry, file,
                     in_namespace == kernels.end() ? suggestion(name, kernels)
                                                   : fmt::format("did you mean '{}'?", *in_namespace));
}

/// Passes over what the signature probe has to say about the same mistake.
std::string_view first_reason(std::string_view log) {
  for (;;) {
    const std::string_view reason = text_after(log, ": error: ", '\n');
    if (reason.find("__tilesmith") == std::string_view::npos) return reason;
    log.remove_prefix(reason.data() - log.data());
  }
}

/// NVRTC compiles the names that it is asked for as lines of a file of its own.
std::string explain_name(const Program& program, std::string_view errors, std::string_view log) {
  const std::string_view reason = first_reason(log);
  std::string_view expression = text_after(log, "Input name expression was: \"", '\n');
  if (expression.empty()) expression = text_after(log, "(const void*)", '\n');  // As nvcc is asked.
  const std::string entry = longest_within(expression, program.entries);
  const std::string symbol = longest_within(expression, program.symbols);
  if (symbol.size() > entry.size())
    return fmt::format("{} has no __constant__ variable '{}': {}", program.sources->main, symbol, reason);
  return entry.empty() ? std::string(errors) : explain_entry(program, entry, reason);
}

/// The linker's complaint has no line, and a lowered name.
std::optional<std::string> explain_unresolved_call(const Program& program, std::string_view log) {
  std::string_view symbol = text_after(log, "Unresolved extern function '", '\'');
  if (symbol.empty()) symbol = text_after(log, "Undefined reference to '", '\'');
  for (const auto& [name, place] : program.sources->host_functions) {
    if (symbol == name || symbol.find(std::to_string(name.size()) + name) != std::string_view::npos)
      return fmt::format("{}: error: device code calls '{}', which is host code; mark it __device__", place,
                         name);
  }
  if (symbol.empty()) return std::nullopt;
  return explain_undefined(ptx::source_name(symbol));
}

/// Nothing for another line of the log, or for a warning about a kernel that is not launched.
std::optional<std::string> ptxas_warning(const std::string& line, const Binary& binary,
                                         std::string_view log) {
  // Some, such as C7510 on serialised wgmma, are marked only as information.
  static const std::regex form(
      R"(ptxas .*?(?:warning *: (.*)|info *: (\(C\d+\).*|Potential Performance Loss.*)))");
  std::smatch match;
  if (!line.starts_with("ptxas") || !std::regex_match(line, match, form)) return std::nullopt;
  static const std::regex ptx_line(R"( in around line \d+)");
  std::string text = std::regex_replace(match.str(1) + match.str(2), ptx_line, "");
  static const std::regex word(R"([\w$]+)");
  for (auto found = std::sregex_iterator(line.begin(), line.end(), word); found != std::sregex_iterator();
       ++found) {
    const std::string symbol = found->str();
    if (log.find("Compiling entry function '" + symbol + "'") == std::string_view::npos) continue;
    const auto kernel =
        std::ranges::find(binary.kernels, symbol, [](const auto& entry) { return entry.second.symbol; });
    if (kernel == binary.kernels.end()) return std::nullopt;
    if (const std::size_t place = text.find(symbol); place != std::string::npos)
      text.replace(place, symbol.size(), kernel->first);
  }
  return "ptxas: " + text;
}

/// False for a warning that the user can do nothing about: it is in a header that is not theirs, or about a
/// name that hidden host code may use.
bool is_users_warning(const std::string& line, const Sources& sources) {
  const std::size_t mark = line.find(": warning");
  if (mark == std::string::npos || line.starts_with(' ')) return false;
  if (line.starts_with("nvrtc")) return true;
  const std::string file = line.substr(0, line.rfind('(', mark));
  const bool is_unused = line.find("#177-D", mark) != std::string::npos;
  return sources.files.contains(file) && !file.starts_with(kStandardPrefix) &&
         (!is_unused || sources.host_functions.empty());
}

}  // namespace

std::vector<std::string> warnings_in(const Program& program, const Binary& binary, std::string_view log) {
  constexpr std::size_t kMostShown = 5, kLongestLine = 2000;
  std::vector<std::string> warnings;
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    line.resize(std::min(line.size(), kLongestLine));
    std::optional<std::string> warning = ptxas_warning(line, binary, log);
    if (!warning && is_users_warning(line, *program.sources)) warning = line;
    // nvcc leaves a pragma of its host compiler to that one. The next line shows the pragma.
    if (warning && line.ends_with("unrecognized #pragma") && std::getline(lines, line) &&
        (line.find("GCC") != std::string::npos || line.find("clang") != std::string::npos))
      continue;
    if (warning) add_once(warnings, *warning);
  }
  std::stable_partition(warnings.begin(), warnings.end(),
                        [](const std::string& text) { return text.starts_with("ptxas"); });
  if (const std::size_t count = warnings.size(); count > kMostShown + 1) {
    warnings.resize(kMostShown);
    warnings.push_back(fmt::format("and {} more", count - kMostShown));
  }
  return warnings;
}

std::string explain_undefined(const std::string& name) {
  return fmt::format(
      "device code uses '{}', which is declared but not defined. List the file that defines it in "
      "`source`, as in source = [\"kernel.cu\", \"other.cu\"], or #include that file",
      name);
}

std::string first_error(std::string_view log) {
  if (const std::size_t start = next_error(log, 0); start != std::string_view::npos) log.remove_prefix(start);
  return shorten(log.substr(0, log.find('\n')), 1000);
}

std::string error_directive_place(std::string_view log) {
  // NVRTC has "k.cu(6): ", and nvcc's host compiler "k.cu:6:2: ".
  static const std::regex form(R"(^(.*?)[(:](\d+)(\)|:\d+): (catastrophic )?error: #error)");
  const std::string error = first_error(log);
  std::smatch match;
  if (!std::regex_search(error, match, form) || error.find(kEndOfLost) != std::string::npos) return "";
  return fmt::format("{}({})", match.str(1), match.str(2));
}

bool is_final(const Program& program, std::string_view log) {
  const std::string error = first_error(log);
  const auto says = [&error](std::string_view phrase) { return error.find(phrase) != std::string::npos; };
  if (!error_directive_place(log).empty()) return true;
  // NVRTC may miss a function only because it was hidden.
  if (says("Unresolved extern")) return program.sources->host_functions.empty();
  if (error.starts_with("__nv_name_map")) return !misses_written_kernel(program, error);
  return error.starts_with("ptxas") || error.starts_with("nvlink") || says("static assertion failed") ||
         says("size of an array") || says("array is too large") || says("division by zero");
}

std::string lacked_header(std::string_view log) {
  const std::string error = first_error(log);
  return error.ends_with("No such file or directory") ? std::string(text_after(error, "fatal error: ", ':'))
                                                      : "";
}

std::string absent_headers_note(const Program& program) {
  const std::vector<std::string> headers = absent_headers(*program.sources);
  if (headers.empty()) return "";
  return fmt::format(
      "\n<{}> was not found, and is left out. If device code needs it, add its folder to include_dirs",
      headers.front());
}

std::string explain_failure(const Program& program, std::string_view log) {
  static const std::regex too_much(R"('(\w+)' uses too much shared data \((0x\w+) bytes, (0x\w+) max\))");
  const std::string error = first_error(log);
  if (std::smatch match; std::regex_search(error, match, too_much)) {
    const auto kb = [&match](int part) {
      return static_cast<double>(std::stoull(match[part], nullptr, 16)) / 1024;
    };
    return fmt::format(
        "{} has {:g} KB of static shared memory, and the limit is {:g} KB; use less, or declare it "
        "`extern __shared__` and give its size in `shared_memory`",
        ptx::source_name(match.str(1)), kb(2), kb(3));
  }
  if (const std::string header = lacked_header(log); !header.empty())
    return fmt::format("cannot find <{}>{}", header, kEndOfLost);
  if (auto message = explain_unresolved_call(program, log)) return *std::move(message);
  std::string errors = first_errors(log);
  constexpr std::string_view kNameFile = "__nv_name_map(";
  if (errors.starts_with(kNameFile)) return explain_name(program, errors, log);
  // An entry that is broken itself cannot be named either.
  return errors.substr(0, errors.find(fmt::format("\n\n{}", kNameFile)));
}

}  // namespace tilesmith
