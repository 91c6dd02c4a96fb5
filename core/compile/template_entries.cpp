#include "core/compile/template_entries.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "core/compile/scan/lists.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith {
namespace {

/// An entry, beside the template of the kernel that it names. Both lists are empty for any other entry.
struct TemplateEntry {
  TemplateEntry(const scan::Outline& outline, const std::string& entry)
      : name(entry.substr(0, entry.find('<'))) {
    name.erase(name.find_last_not_of(' ') + 1);
    const std::string own_name = name.substr(name.rfind(':') + 1);
    for (const scan::Declaration& kernel : outline.declarations()) {
      if (!outline.is_kernel(kernel) || !kernel.has_body() || !parameters.empty()) continue;
      if (!("::" + kernel.scope + std::string(kernel.names[0]))
               .ends_with(name.starts_with("::") ? name : "::" + name))
        continue;
      for (const scan::Span item : scan::template_items(kernel))
        parameters.push_back(scan::read_parameter(*kernel.code, item));
    }
    if (!parameters.empty()) arguments = scan::template_arguments(entry, own_name);
  }

  std::string name;
  std::vector<scan::Parameter> parameters;
  std::vector<std::string> arguments;
};

}  // namespace

std::vector<std::string> completed_entries(const Program& program,
                                           const std::vector<std::string>& constants) {
  if (constants.empty()) return program.entries;
  const scan::Outline outline(program.sources->files);
  return transformed(program.entries, [&](const std::string& entry) {
    auto [name, parameters, arguments] = TemplateEntry(outline, entry);
    std::string completed = entry;
    for (std::size_t place = arguments.size(); place < parameters.size(); ++place) {
      const scan::Parameter& parameter = parameters[place];
      const bool is_tuned = contains(constants, parameter.name);
      if (!is_tuned && parameter.fallback.empty()) break;
      arguments.push_back(is_tuned ? program.defines.at(parameter.name) : parameter.fallback);
      if (is_tuned) completed = fmt::format("{}<{}>", name, fmt::join(arguments, ", "));
    }
    return completed;
  });
}

std::optional<std::string> fixed_by_entry(const Program& program, const std::string& name) {
  const scan::Outline outline(program.sources->files);
  const std::string& value = program.defines.at(name);
  for (const std::string& entry : program.entries) {
    const TemplateEntry parsed(outline, entry);
    const std::size_t place = index_in(parsed.parameters, name, &scan::Parameter::name);
    if (place >= std::min(parsed.parameters.size(), parsed.arguments.size())) continue;
    const std::string& given = parsed.arguments[place];
    const scan::TokenList words = scan::lex(given).code;
    if (given == value || contains(words.tokens, name, &scan::Token::text) ||
        contains(words.tokens, value, &scan::Token::text))
      continue;
    return fmt::format(
        "The parameter '{0}' cannot reach {1}, whose template has a '{0}' that `entry` sets to {2}; write "
        "{{{0}}} there to tune it, or else rename the parameter or leave it out of `defines`",
        name, parsed.name, given);
  }
  return std::nullopt;
}

}  // namespace tilesmith
