#include "core/compile/nvrtc.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <charconv>

#include "core/compile/toolkit.hpp"
#include "core/support/error.hpp"
#include "core/support/stopwatch.hpp"
#include "core/support/text.hpp"

namespace tilesmith {
namespace {

void check_nvrtc(nvrtcResult result, const char* call) {
  if (result != NVRTC_SUCCESS) throw Error(fmt::format("{}: {}", call, nvrtcGetErrorString(result)));
}

struct DestroyNvrtcProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};
using NvrtcProgram = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyNvrtcProgram>;

/// Not `-D`: that would reach NVRTC's built-in header too, which breaks on names such as `T` or `x`.
std::string macro_definitions(const Program& program) {
  std::string text;
  for (const auto& [name, value] : program.defines)
    text += fmt::format("#undef {0}\n#define {0} {1}\n", name, value);
  return text;
}

std::string main_text(const Program& program) {
  return fmt::format("{}#include <{}>\n", macro_definitions(program), program.sources->main);
}

/// Includes a toolkit header with the program's macros out of its sight. NVRTC has no `push_macro`.
std::string shielded_include(const Program& program, const std::string& header) {
  std::string hide;
  for (const auto& [name, value] : program.defines) hide += fmt::format("#undef {}\n", name);
  return fmt::format("{}#include <{}>\n{}", hide, header, macro_definitions(program));
}

NvrtcProgram create_nvrtc_program(const Program& program) {
  FileMap files = program.sources->files;
  for (const std::string& header : program.sources->toolkit_headers) {
    files[kToolkitPrefix + header] = shielded_include(program, header);
  }
  std::vector<const char*> names, texts;
  for (const auto& [name, text] : files) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram handle = nullptr;
  check_nvrtc(nvrtcCreateProgram(&handle, main_text(program).c_str(), "tilesmith-candidate.cu",
                                 static_cast<int>(names.size()), texts.data(), names.data()),
              "nvrtcCreateProgram");
  return NvrtcProgram(handle);
}

std::vector<std::string> nvrtc_options(const Program& program) {
  std::vector<std::string> options{"-arch=" + program.target, "-default-device", "--ptxas-options=-v"};
  const auto sets_standard = [](const std::string& flag) {
    return flag.starts_with("-std") || flag.starts_with("--std");
  };
  if (std::none_of(program.flags.begin(), program.flags.end(), sets_standard))
    options.emplace_back("-std=c++20");
  // A hit in the driver's cache would come without the ptxas log.
  if (toolkit().version >= 12090) options.emplace_back("--no-cache");
  for (const auto& dir : toolkit().include_dirs) options.push_back("-I" + dir.string());
  options.insert(options.end(), program.flags.begin(), program.flags.end());
  return options;
}

std::string nvrtc_log(nvrtcProgram handle) {
  std::size_t size = 0;
  check_nvrtc(nvrtcGetProgramLogSize(handle, &size), "nvrtcGetProgramLogSize");
  std::string log(size, '\0');
  check_nvrtc(nvrtcGetProgramLog(handle, log.data()), "nvrtcGetProgramLog");
  log.erase(log.find_last_not_of(std::string_view("\0\n ", 3)) + 1);
  return log;
}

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

Binary extract_binary(nvrtcProgram handle, const Program& program, const std::string& log) {
  Binary binary;
  std::size_t size = 0;
  check_nvrtc(nvrtcGetCUBINSize(handle, &size), "nvrtcGetCUBINSize");
  binary.cubin.resize(size);
  check_nvrtc(nvrtcGetCUBIN(handle, reinterpret_cast<char*>(binary.cubin.data())), "nvrtcGetCUBIN");
  for (const std::string& entry : program.entries) {
    const char* symbol = nullptr;
    check_nvrtc(nvrtcGetLoweredName(handle, entry.c_str(), &symbol), "nvrtcGetLoweredName");
    binary.kernels[entry] = parse_ptxas_log(log, symbol);
  }
  return binary;
}

/// The number just before `phrase`, or 0: ptxas leaves out some fields that are zero.
std::int64_t number_before(std::string_view text, std::string_view phrase) {
  const std::size_t end = text.find(phrase);
  if (end == std::string_view::npos || end == 0) return 0;
  std::int64_t number = 0;
  std::from_chars(text.data() + text.find_last_not_of("0123456789", end - 1) + 1, text.data() + end, number);
  return number;
}

}  // namespace

KernelInfo parse_ptxas_log(std::string_view log, const std::string& symbol) {
  constexpr std::string_view kHeading = "Compiling entry function '";
  const std::size_t start = log.find(std::string(kHeading) + symbol + "'");
  if (start == std::string_view::npos) return {.symbol = symbol};
  log.remove_prefix(start + kHeading.size());
  log = log.substr(0, log.find(kHeading));
  return {.symbol = symbol,
          .registers = static_cast<int>(number_before(log, " registers")),
          .spill_bytes = number_before(log, " bytes spill stores"),
          .static_shared_bytes = number_before(log, " bytes smem")};
}

Compiled compile_with_nvrtc(const Program& program) {
  const Stopwatch watch;
  const NvrtcProgram handle = create_nvrtc_program(program);
  for (const std::string& entry : program.entries) {
    check_nvrtc(nvrtcAddNameExpression(handle.get(), entry.c_str()), "nvrtcAddNameExpression");
  }
  const std::vector<std::string> options = nvrtc_options(program);
  std::vector<const char*> pointers(options.size());
  std::transform(options.begin(), options.end(), pointers.begin(),
                 [](const auto& text) { return text.c_str(); });

  const nvrtcResult result =
      nvrtcCompileProgram(handle.get(), static_cast<int>(pointers.size()), pointers.data());
  const std::string log = nvrtc_log(handle.get());
  if (result == NVRTC_SUCCESS) {
    return {.binary = extract_binary(handle.get(), program, log), .seconds = watch.seconds()};
  }
  if (result != NVRTC_ERROR_COMPILATION && result != NVRTC_ERROR_INVALID_OPTION) {
    throw Error(fmt::format("nvrtcCompileProgram: {} {}", nvrtcGetErrorString(result), log));
  }
  return {.errors = first_errors(log), .seconds = watch.seconds()};
}

}  // namespace tilesmith
