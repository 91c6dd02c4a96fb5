#include <fmt/format.h>
#include <nvrtc.h>

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/compile/attempt.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/standalone.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

void check_nvrtc(nvrtcResult result, const char* call) {
  if (result != NVRTC_SUCCESS) throw Error(fmt::format("{}: {}", call, nvrtcGetErrorString(result)));
}

using NvrtcProgram = std::shared_ptr<std::remove_pointer_t<nvrtcProgram>>;

/// NVRTC looks beside the including file, which for one in memory means the current folder. No key covers
/// that, so an include that a macro spells moves to a folder that cannot exist. The option
/// --no-source-include would break the toolkit's own headers.
void isolate_macro_includes(FileMap& files) {
  constexpr std::string_view kInclude = "#include ";
  FileMap moved;
  for (auto& [name, text] : files) {
    for (std::size_t at = 0; (at = text.find(kInclude, at)) != std::string::npos; ++at) {
      const char first = text[at + kInclude.size()];
      if ((at > 0 && text[at - 1] != '\n') || first == '<' || first == '"') continue;
      std::string directive = text.substr(at, text.find('\n', at) - at);
      directive.resize(
          std::min({directive.size(), directive.find("//"), directive.find("/*"), directive.find("*/")}));
      const std::string file = fmt::format("/dev/null/{}.h", moved.size());
      const auto line = 1 + std::count(text.data(), text.data() + at, '\n');
      moved[file] = fmt::format("#line {} {}\n{}\n", line, json_text(Json(name)), directive);
      text.replace(at, directive.size(), fmt::format("#include <{}>", file));
    }
  }
  files.merge(moved);
}

NvrtcProgram create_nvrtc_program(const Program& program, const Route& route) {
  FileMap files = standalone_source(program, route);
  if (program.sources->is_users) isolate_macro_includes(files);
  const std::string main = std::move(files.extract(kCandidateFile).mapped());
  std::vector<const char*> names, texts;
  for (const auto& [name, text] : files) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram handle = nullptr;
  check_nvrtc(nvrtcCreateProgram(&handle, main.c_str(), kCandidateFile, static_cast<int>(names.size()),
                                 texts.data(), names.data()),
              "nvrtcCreateProgram");
  return {handle, [](nvrtcProgram made) { nvrtcDestroyProgram(&made); }};
}

std::vector<std::string> nvrtc_options(const Program& program, const Route& route) {
  std::vector<std::string> options{"-arch=" + program.target, "-default-device", "--ptxas-options=-v"};
  if (route.int128) options.emplace_back("--device-int128");
  if (route.relocatable) options.emplace_back("-rdc=true");
  // A hit in the driver's cache would come without the ptxas log.
  if (toolkit().version >= 12090) options.emplace_back("--no-cache");
  for (const auto& dir : toolkit().include_dirs) options.push_back("-I" + dir.string());
  std::ranges::copy(sort_flags(program.flags).nvrtc, std::back_inserter(options));
  return options;
}

/// NVRTC gives each of its outputs in two calls, the first for its size.
template <class GetSize, class Get>
std::string output_of(nvrtcProgram handle, GetSize get_size, Get get, const char* call) {
  std::size_t size = 0;
  check_nvrtc(get_size(handle, &size), call);
  std::string bytes(size, '\0');
  if (size > 0) check_nvrtc(get(handle, bytes.data()), call);
  return bytes;
}

std::string lowered_name(nvrtcProgram handle, const std::string& expression) {
  const char* name = nullptr;
  check_nvrtc(nvrtcGetLoweredName(handle, expression.c_str(), &name), "nvrtcGetLoweredName");
  return name;
}

Binary extract_binary(nvrtcProgram handle, const Program& program, const std::string& log) {
  const std::string ptx = output_of(handle, nvrtcGetPTXSize, nvrtcGetPTX, "nvrtcGetPTX");
  const std::string code = program.target.starts_with("compute_")
                               ? ptx
                               : output_of(handle, nvrtcGetCUBINSize, nvrtcGetCUBIN, "nvrtcGetCUBIN");
  return describe_code(program, code, ptx, log,
                       [handle](const std::string& expression) { return lowered_name(handle, expression); });
}

}  // namespace

Attempt run_nvrtc(const Program& program, const Route& route) {
  const NvrtcProgram handle = create_nvrtc_program(program, route);
  for (const std::string& expression : name_expressions(program)) {
    check_nvrtc(nvrtcAddNameExpression(handle.get(), expression.c_str()), "nvrtcAddNameExpression");
  }
  const std::vector<std::string> options = nvrtc_options(program, route);
  const auto pointers = transformed(options, [](const std::string& text) { return text.c_str(); });

  const nvrtcResult result =
      nvrtcCompileProgram(handle.get(), static_cast<int>(pointers.size()), pointers.data());
  std::string log = output_of(handle.get(), nvrtcGetProgramLogSize, nvrtcGetProgramLog, "nvrtcGetProgramLog");
  log.erase(log.find_last_not_of(std::string_view("\0\n ", 3)) + 1);
  std::erase(log, '\0');  // It ends each tool's part of the log.
  if (result == NVRTC_SUCCESS) {
    Binary binary = extract_binary(handle.get(), program, log);
    if (binary.cubin.empty())
      return {.log = "these `flags` give no machine code; remove any that asks for other output"};
    return {std::move(binary), log};
  }
  if (result != NVRTC_ERROR_COMPILATION && result != NVRTC_ERROR_INVALID_OPTION) {
    throw Error(fmt::format("nvrtcCompileProgram: {} {}", nvrtcGetErrorString(result), log));
  }
  return {.log = log};
}

}  // namespace tilesmith
