#include "core/compile/standalone.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <regex>
#include <sstream>
#include <utility>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/compile/collisions.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/predefined.hpp"
#include "core/compile/signature.hpp"
#include "core/compile/standard_headers.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSystemPrefix = "tilesmith/system/";
constexpr const char* kProbeFile = "tilesmith/signature_probe.cuh";

/// Not `-D`: that would reach NVRTC's built-in header too, which breaks on names such as `T` or `x`.
std::string macro_definitions(const Program& program, const Route& route) {
  std::string text;
  for (const auto& [name, value] : program.defines)
    text +=
        fmt::format("#undef {0}\n#define {0} {1}\n", name, contains(route.constants, name) ? name : value);
  return text;
}

/// Those that nvcc has by itself. The flags and the parameters have the last word.
std::map<std::string, std::string> macros_for_nvrtc(const Program& program, const Route& route) {
  if (!route.nvcc.empty() || !program.sources->files.contains(kPredefinedFile)) return {};
  std::map<std::string, std::string> macros = predefined_macros(*program.sources);
  const SortedFlags flags = sort_flags(program.flags);
  std::erase_if(macros, [&](const auto& macro) {
    return flags.sets(macro.first) || program.defines.contains(macro.first);
  });
  return macros;
}

std::string predefinitions(const Program& program, const Route& route) {
  std::string text;
  for (const auto& [name, value] : macros_for_nvrtc(program, route))
    text += fmt::format("#undef {0}\n#define {0} {1}\n", name, value);
  return text;
}

/// CUDA 12's libcu++ replaces these with macros that are no constants, or do not compile.
std::string repaired_macros() {
  if (toolkit().version >= 13000) return "";
  std::string text;
  for (const auto& [name, rest] :
       {std::pair{"INFINITY", " __builtin_bit_cast(float, 0x7F800000)"},
        {"NAN", " __builtin_bit_cast(float, 0x7FC00000)"},
        {"offsetof", "(_Type, _Member) ((::size_t)__INTADDR__(&((_Type*)0)->_Member))"}})
    text += fmt::format("#ifdef {0}\n#undef {0}\n#define {0}{1}\n#endif\n", name, rest);
  return text;
}

std::string main_text(const Program& program, const Route& route, const std::string& source) {
  std::string text = fmt::format("#include <{}>\n", kProbeFile);
  if (route.nvcc.empty()) {
    for (const std::string& header : program.sources->implied_headers)
      text += fmt::format("#include <{}>\n", header);
    text += repaired_macros() + predefinitions(program, route);
    // Again as text, which `fill_conditions` can edit.
    static const std::regex definition(R"((^|\n)#define (\w+))");
    if (!route.constants.empty())
      text += std::regex_replace(sort_flags(program.flags).directives, definition, "$1#undef $2\n#define $2");
  } else {
    text += sort_flags(program.flags).directives;
  }
  text += constant_definitions(program, route) + macro_definitions(program, route);
  if (program.sources->files.contains(kForcedIncludesFile))
    text += fmt::format("#include <{}>\n", kForcedIncludesFile);
  return fmt::format("{}#include <{}>\n", text, source);
}

/// Runs an include with the program's macros out of its sight. NVRTC has no `push_macro`.
std::string shielded(const Program& program, const Route& route, const std::string& include) {
  std::string hide;
  for (const auto& [name, value] : program.defines) hide += fmt::format("#undef {}\n", name);
  // The toolkit's headers know NVRTC by their absence.
  for (const auto& [name, value] : macros_for_nvrtc(program, route)) hide += fmt::format("#undef {}\n", name);
  return fmt::format("{}{}\n{}{}{}", hide, include, route.nvcc.empty() ? repaired_macros() : "",
                     predefinitions(program, route), macro_definitions(program, route));
}

/// Empties each line that defines one of the program's macros, as a source does that was tuned by hand.
void drop_own_definitions(std::string& text, const Program& program) {
  static const std::regex definition(R"(^[ \t]*#[ \t]*define[ \t]+(\w+)\b(?!\())");
  std::istringstream lines(std::exchange(text, ""));
  bool continues = false;
  for (std::string line; std::getline(lines, line);) {
    std::smatch match;
    const bool is_directive = line.find("define") != std::string::npos && line.size() < 1000;
    if (continues ||
        (is_directive && std::regex_search(line, match, definition) && program.defines.contains(match[1]))) {
      continues = line.ends_with('\\');
      // A comment may begin or end here.
      line = line.substr(std::min({line.size(), line.find("/*"), line.find("*/")}));
    }
    text += line + '\n';
  }
}

/// Gives nvcc the includes that NVRTC could not follow. It may find them among the system's headers.
void restore_includes(FileMap& files, const Program& program, const Route& route) {
  FileMap shields;
  for (auto& [name, text] : files) {
    for (const auto& [begin, end] :
         {std::pair(kHostOnlyInclude, kEndOfHostOnly), {kLostInclude, kEndOfLost}}) {
      for (std::size_t at = 0; (at = text.find(begin, at)) != std::string::npos; ++at) {
        const std::size_t first = at + begin.size(), last = text.find(end, first);
        if (last == std::string::npos || last > text.find('\n', at) || (at > 0 && text[at - 1] != '\n'))
          continue;
        const std::string written = text.substr(first, last - first);
        std::string directive = "#include " + written;
        if (written.starts_with('<') || written.starts_with('"')) {
          const std::string header = written.substr(1, written.size() - 2);
          const std::string shield = fmt::format("{}{}.h", kSystemPrefix, digest(header));
          // Only host code needs a header such as cudnn.h, which may not be installed.
          const bool is_optional = begin == kHostOnlyInclude;
          const std::string include = fmt::format("#include <{}>", header);
          shields[shield] = shielded(
              program, route,
              is_optional ? fmt::format("#if __has_include(<{}>)\n{}\n#endif", header, include) : include);
          directive = fmt::format("#include <{}>", shield);
        }
        text.replace(at, last + end.size() - at, directive);
      }
    }
  }
  files.merge(shields);
}

/// On an include path, a file such as the user's math.h would hide the system's from nvcc's own headers.
void include_by_place(FileMap& files) {
  const fs::path root = include_root(files);
  for (auto& [name, text] : files) {
    constexpr std::string_view kInclude = "#include <";
    const bool is_shield = name.starts_with(kToolkitPrefix) || name.starts_with(kSystemPrefix);
    std::istringstream lines(std::exchange(text, fmt::format("#line 1 {}\n", json_text(Json(name)))));
    for (std::string line; std::getline(lines, line);) {
      const std::size_t end = line.find('>');
      if (!is_shield && line.starts_with(kInclude) && end != std::string::npos) {
        const std::string target = line.substr(kInclude.size(), end - kInclude.size());
        const fs::path folder = (root / name).lexically_normal().parent_path();
        if (files.contains(target))
          line.replace(0, end + 1,
                       fmt::format("#include \"{}\"",
                                   (root / target).lexically_normal().lexically_relative(folder).string()));
      }
      text += line + '\n';
    }
  }
}

}  // namespace

std::string unit_file(std::size_t unit) {
  return unit == 0 ? kCandidateFile : fmt::format("tilesmith-linked-{}.cu", unit);
}

fs::path include_root(const FileMap& files) {
  std::ptrdiff_t climbs = 0;
  for (const auto& [name, text] : files)
    climbs = std::max(climbs, std::ranges::count(fs::path(name).lexically_normal(), ".."));
  fs::path root = "source";
  while (climbs-- > 0) root /= "_";
  return root;
}

FileMap standalone_source(const Program& program, const Route& route) {
  const Sources& sources = *program.sources;
  const bool for_nvcc = !route.nvcc.empty();
  FileMap files = for_nvcc ? sources.for_nvcc : FileMap();
  for (const auto& file : sources.files) {
    if (!for_nvcc || !file.first.starts_with(kStandardPrefix)) files.insert(file);
  }
  files.erase(kPredefinedFile);
  for (auto& [name, text] : files) {
    if (!name.starts_with(kStandardPrefix)) drop_own_definitions(text, program);
  }
  if (for_nvcc) restore_includes(files, program, route);
  for (const std::string& header : sources.toolkit_headers) {
    const auto stand_in = stand_in_for(header);
    files[kToolkitPrefix + header] =
        shielded(program, route,
                 fmt::format("#include <{}>", stand_in && files.contains(*stand_in) ? *stand_in : header));
  }
  for (std::size_t unit = 0; unit <= sources.linked.size(); ++unit)
    files[unit_file(unit)] = main_text(program, route, unit == 0 ? sources.main : sources.linked[unit - 1]);
  fill_conditions(files, program, route);
  files[kProbeFile] = signature_probe();
  if (for_nvcc) include_by_place(files);
  return files;
}

}  // namespace tilesmith
