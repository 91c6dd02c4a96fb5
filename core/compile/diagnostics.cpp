#include "core/compile/diagnostics.hpp"

#include <fmt/format.h>

#include "core/compile/scan/outline.hpp"
#include "core/support/text.hpp"

namespace tilesmith {
namespace {

/// The log's first two errors. Warnings ahead of them, and the errors that they cause, would hide them.
std::string first_errors(std::string_view log) {
  const auto next_error = [&log](std::size_t from) {
    return std::min(log.find(": error", from), log.find(": catastrophic error", from));
  };
  const std::size_t first = next_error(0);
  if (first == std::string_view::npos) return shorten(log, 2000);
  const std::size_t second = next_error(first + 1);
  const std::size_t third = second == std::string_view::npos ? second : next_error(second + 1);
  if (third != std::string_view::npos)
    log = log.substr(0, log.find_last_not_of('\n', log.rfind('\n', third)) + 1);
  return shorten(log.substr(log.rfind('\n', first) + 1), 2000);
}

/// What follows `phrase` in `text`, up to the character `end`. Empty without the phrase.
std::string_view text_after(std::string_view text, std::string_view phrase, char end) {
  const std::size_t start = text.find(phrase);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + phrase.size());
  return text.substr(0, text.find(end));
}

std::string without_spaces(std::string_view text) {
  std::string joined(text);
  std::erase(joined, ' ');
  return joined;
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

std::string explain_entry(const Program& program, const std::string& entry, std::string_view reason) {
  const std::string& file = program.sources->main;
  const std::vector<std::string> kernels = scan::Outline(program.sources->files).kernel_names();
  const std::string name = without_spaces(entry.substr(0, entry.find('<')));
  if (kernels.empty() || std::count(kernels.begin(), kernels.end(), name) != 0) {
    const bool several = reason.starts_with("cannot determine which instance of");
    const char* advice = !several ? ""
                         : reason.find("template") != std::string_view::npos
                             ? "; check its template arguments"
                             : "; pick one with a cast, such as (void (*)(float*))name";
    return fmt::format("`entry` is '{}', which names no one kernel of {}: {}{}", entry, file, reason, advice);
  }
  const auto in_namespace = std::find_if(kernels.begin(), kernels.end(), [&](const std::string& kernel) {
    return kernel.ends_with("::" + name);
  });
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
  const std::string_view expression = text_after(log, "Input name expression was: \"", '\n');
  const std::string entry = longest_within(expression, program.entries);
  const std::string symbol = longest_within(expression, program.symbols);
  if (symbol.size() > entry.size())
    return fmt::format("{} has no __constant__ variable '{}': {}", program.sources->main, symbol, reason);
  return entry.empty() ? std::string(errors) : explain_entry(program, entry, reason);
}

/// The linker's complaint has no line, and a lowered name.
std::optional<std::string> explain_host_call(const Program& program, std::string_view log) {
  const std::string_view symbol = text_after(log, "Unresolved extern function '", '\'');
  for (const auto& [name, place] : program.sources->host_functions) {
    if (symbol == name || symbol.find(std::to_string(name.size()) + name) != std::string_view::npos)
      return fmt::format("{}: error: device code calls '{}', which is host code; mark it __device__", place,
                         name);
  }
  return std::nullopt;
}

}  // namespace

std::string explain_failure(const Program& program, std::string_view log) {
  if (auto message = explain_host_call(program, log)) return *std::move(message);
  std::string errors = first_errors(log);
  constexpr std::string_view kNameFile = "__nv_name_map(";
  if (errors.starts_with(kNameFile)) return explain_name(program, errors, log);
  // An entry that is broken itself cannot be named either.
  return errors.substr(0, errors.find(fmt::format("\n\n{}", kNameFile)));
}

}  // namespace tilesmith
