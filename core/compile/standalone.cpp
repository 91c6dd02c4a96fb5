#include "core/compile/standalone.hpp"

#include <fmt/format.h>

#include <regex>
#include <sstream>
#include <utility>

#include "core/compile/signature.hpp"
#include "core/compile/standard_headers.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

constexpr const char* kProbeFile = "tilesmith/signature_probe.cuh";

/// Not `-D`: that would reach NVRTC's built-in header too, which breaks on names such as `T` or `x`.
std::string macro_definitions(const Program& program) {
  std::string text;
  for (const auto& [name, value] : program.defines)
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

std::string main_text(const Program& program) {
  std::string text = fmt::format("#include <{}>\n", kProbeFile);
  for (const std::string& header : program.sources->implied_headers)
    text += fmt::format("#include <{}>\n", header);
  return fmt::format("{}{}{}#include <{}>\n", text, repaired_macros(), macro_definitions(program),
                     program.sources->main);
}

/// Includes a header with the program's macros out of its sight. NVRTC has no `push_macro`.
std::string shielded_include(const Program& program, const std::string& header) {
  std::string hide;
  for (const auto& [name, value] : program.defines) hide += fmt::format("#undef {}\n", name);
  return fmt::format("{}#include <{}>\n{}{}", hide, header, repaired_macros(), macro_definitions(program));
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

}  // namespace

FileMap standalone_source(const Program& program) {
  FileMap files = program.sources->files;
  for (auto& [name, text] : files) {
    if (!name.starts_with(kStandardPrefix)) drop_own_definitions(text, program);
  }
  for (const std::string& header : program.sources->toolkit_headers) {
    const auto stand_in = stand_in_for(header);
    files[kToolkitPrefix + header] =
        shielded_include(program, stand_in && files.contains(*stand_in) ? *stand_in : header);
  }
  files[kProbeFile] = signature_probe();
  files[kCandidateFile] = main_text(program);
  return files;
}

}  // namespace tilesmith
