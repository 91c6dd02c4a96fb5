#include "core/compile/flags.hpp"

#include <fmt/format.h>

#include <optional>
#include <regex>
#include <sstream>

#include "core/compile/scan/words.hpp"

namespace tilesmith {
namespace {

/// Whether the part ahead of any `=` is one of `names`.
bool is_option(std::string_view flag, std::string_view names) {
  return scan::words_in(names).contains(flag.substr(0, flag.find('=')));
}

std::string operand_of(const std::string& flag) {
  const std::size_t sign = flag.find('=');
  return sign == std::string::npos ? "" : flag.substr(sign + 1);
}

/// Its operand is an option too.
bool passes_options_on(const std::string& flag) {
  return flag.starts_with("-X") || flag.ends_with("-options");
}

std::vector<std::string> words_of(const std::vector<std::string>& flags) {
  std::vector<std::string> words;
  for (const std::string& flag : flags) {
    const bool is_operand = !words.empty() && (words.back() == "-D" || passes_options_on(words.back())) &&
                            words.back().find('=') == std::string::npos;
    const std::string first = flag.substr(0, flag.find(' '));
    const bool has_text =
        first.find('=') != std::string::npos &&
        (flag.find(" -") == std::string::npos || first.starts_with("--def") ||
         passes_options_on(first.substr(0, first.find('='))) ||
         (first.starts_with("-D") && !std::regex_search(flag, std::regex(" --?[A-Za-z]{2}"))));
    if (is_operand || has_text) {
      words.push_back(flag);
    } else {
      std::istringstream stream(flag);
      for (std::string word; stream >> word;) words.push_back(word);
    }
  }
  return words;
}

/// nvcc takes a list of them, but NVRTC does not.
std::vector<std::string> with_single_ptxas_options(const std::vector<std::string>& flags) {
  std::vector<std::string> singles;
  for (std::string flag : flags) {
    while (is_option(flag, "-Xptxas --ptxas-options")) {
      const std::size_t end = std::min(flag.find(",-"), flag.find(" -"));
      if (end == std::string::npos) break;
      singles.push_back(flag.substr(0, end));
      flag = "-Xptxas=" + flag.substr(end + 1);
    }
    singles.push_back(flag);
  }
  return singles;
}

std::optional<std::string_view> reason_to_drop(const std::string& flag) {
  if (is_option(flag, "-arch --gpu-architecture -gencode --generate-code -code --gpu-code"))
    return "the architecture follows the GPU";
  if (!header_path_in(flag).empty()) return "headers are found through `include_dirs`";
  static const std::regex host_form(R"(-O[0-3s]?(=\d)?|-L.*|-l(?!ineinfo$).*|-t\d+)");
  constexpr std::string_view kOfHost =
      "--optimize -g --debug -pg --profile -Xcompiler --compiler-options -Xlinker --linker-options -ccbin "
      "--compiler-bindir -allow-unsupported-compiler --allow-unsupported-compiler --library --library-path "
      "-shared --shared -cudart --cudart -fPIC -fopenmp -pthread -Wall -Wextra -march -m64 --machine "
      "-default-stream --default-stream "
      "-forward-unknown-to-host-compiler --forward-unknown-to-host-compiler";
  if (is_option(flag, kOfHost) || std::regex_match(flag, host_form)) return "it concerns only host code";
  constexpr std::string_view kOfBuild =
      "-c --compile -o --output-file -odir --output-directory -x --x -t --threads -v --verbose -keep --keep "
      "-keep-dir --keep-dir -save-temps --save-temps -cubin --cubin -ptx --ptx -fatbin --fatbin -Xfatbin "
      "-run --run -optf --options-file -res-usage --resource-usage -MD -MMD -MF -MT "
      "-src-in-ptx --source-in-ptx -compress-mode --compress-mode -no-compress --no-compress";
  if (is_option(flag, kOfBuild)) return "tilesmith runs the compiler's steps itself";
  return std::nullopt;
}

}  // namespace

std::vector<std::string> join_operands(const std::vector<std::string>& flags) {
  const std::vector<std::string> words = words_of(flags);
  std::vector<std::string> joined;
  for (auto next = words.begin(); next != words.end();) {
    std::string& flag = joined.emplace_back(*next++);
    if (!flag.starts_with('-') || flag.find('=') != std::string::npos || next == words.end()) continue;
    if (passes_options_on(flag) || !next->starts_with('-'))
      flag += (is_option(flag, "-D -U -I") ? "" : "=") + *next++;
  }
  return joined;
}

std::string header_path_in(const std::string& flag) {
  if (flag.starts_with("-I")) return flag.substr(flag.starts_with("-I=") ? 3 : 2);
  return is_option(flag, "--include-path -isystem --system-include -include --pre-include") ? operand_of(flag)
                                                                                            : "";
}

std::string directive_in(const std::string& flag) {
  const bool defines = flag.starts_with("-D") || is_option(flag, "--define-macro");
  if (!defines && !flag.starts_with("-U") && !is_option(flag, "--undefine-macro")) return "";
  std::string macro = flag[1] == '-' || flag[2] == '=' ? operand_of(flag) : flag.substr(2);
  macro.erase(std::min(macro.find('\n'), macro.size()));
  if (!defines) return fmt::format("#undef {}\n", macro);
  const std::size_t sign = macro.find('=');
  return fmt::format("#define {} {}\n", macro.substr(0, sign),
                     sign == std::string::npos ? "1" : operand_of(macro));
}

SortedFlags sort_flags(const std::vector<std::string>& flags) {
  constexpr std::string_view kAlwaysOn =
      "--expt-relaxed-constexpr -expt-relaxed-constexpr --extended-lambda -extended-lambda "
      "--expt-extended-lambda -expt-extended-lambda -Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets";
  constexpr std::string_view kOnlyNvrtc =
      "-default-device --device-as-default-execution-space -device-int128 --device-int128 -device-float128 "
      "--device-float128 -minimal --minimal -pch --pch -no-cache --no-cache";
  SortedFlags sorted;
  bool has_standard = false;
  for (const std::string& flag : with_single_ptxas_options(join_operands(flags))) {
    const bool is_lto = is_option(flag, "-dlto --dlink-time-opt -lto --lto -gen-opt-lto --gen-opt-lto");
    sorted.optimises_at_link = sorted.optimises_at_link || is_lto || flag.find("=lto_") != std::string::npos;
    if (is_lto) continue;
    if (const auto reason = reason_to_drop(flag)) {
      sorted.notes.push_back(fmt::format("{} is dropped, as {}", flag, *reason));
      continue;
    }
    if (is_option(flag, kAlwaysOn)) continue;
    has_standard = has_standard || is_option(flag, "-std --std");
    sorted.nvrtc.push_back(flag);
    if (is_option(flag, "-rdc --relocatable-device-code -dc --device-c")) {
      sorted.is_relocatable = operand_of(flag) != "false";
    } else if (const std::string directive = directive_in(flag); !directive.empty()) {
      sorted.directives += directive;
    } else if (!is_option(flag, kOnlyNvrtc)) {
      sorted.nvcc.push_back(flag);
    }
  }
  if (!has_standard) {
    for (auto* list : {&sorted.nvrtc, &sorted.nvcc}) list->emplace_back("-std=c++20");
  }
  return sorted;
}

}  // namespace tilesmith
