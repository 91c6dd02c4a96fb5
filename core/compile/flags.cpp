#include "core/compile/flags.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>
#include <optional>
#include <regex>

#include "core/base/text.hpp"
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

bool sets_macro(std::string_view flag) {
  return flag.starts_with("-D") || flag.starts_with("-U") ||
         is_option(flag, "--define-macro --undefine-macro");
}

/// Splits at each of `marks` that is outside quotes and brackets, and follows no backslash. The parts point
/// into `text`, and none is empty.
std::vector<std::string_view> split_outside(std::string_view text, std::string_view marks) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') {
      ++at;
    } else if (quote != 0) {
      if (c == quote) quote = 0;
    } else if ((c == '"' || c == '\'') && text.find(c, at + 1) != std::string_view::npos) {
      quote = c;
    } else if (depth <= 0 && marks.find(c) != std::string_view::npos) {
      if (at > start) parts.push_back(text.substr(start, at - start));
      start = at + 1;
    } else {
      depth += c == '(' || c == '[' || c == '{' ? 1 : c == ')' || c == ']' || c == '}' ? -1 : 0;
    }
  }
  if (start < text.size()) parts.push_back(text.substr(start));
  return parts;
}

/// What a word is that follows a macro's value and a space. "-O3" could also subtract a variable.
enum class Sequel { value, likely_value, likely_option, option };

Sequel sequel_of(std::string_view word) {
  static const std::regex certain(R"(--[a-z][\w-]+|--?[A-Za-z][\w-]*=([^=].*)?|-[DUI]|-X[a-z]+|-[IL][./].*)");
  static const std::regex likely(R"(-[DUI]\w.*|-O[0-3s]|-[gGw]|-W[a-z].+|-l(cu|nv)\w+|-[a-z]+(-[a-z]+){2,})");
  constexpr std::string_view kNamed =
      "-arch -ccbin -code -dc -dlto -ewp -fPIC -fopenmp -gencode -include -isystem -lineinfo -m64 "
      "-maxrregcount -optf -pthread -rdc -restrict -shared -std -use_fast_math";
  if (word.size() < 2 || word[0] != '-') return Sequel::value;
  const std::string head(word.substr(0, 100));
  if (std::regex_match(head, certain)) return Sequel::option;
  if (std::regex_match(head, likely) || is_option(word, kNamed)) return Sequel::likely_option;
  return std::isalpha(static_cast<unsigned char>(word[1])) != 0 ? Sequel::likely_value : Sequel::value;
}

/// Adds the options and operands in one flag to `words`. A macro's value may have spaces.
void split_flag(const std::string& flag, std::vector<std::string>& words, std::vector<std::string>& notes) {
  const std::vector<std::string_view> parts = split_outside(flag, " \t\r\n");
  bool is_cut = false, is_kept = false;
  for (auto part = parts.begin(); part != parts.end();) {
    const std::string_view first = *part++;
    const bool follows_option = !words.empty() && is_option(words.back(), "-D --define-macro") &&
                                words.back().find('=') == std::string::npos;
    const bool has_value = first.find('=') != std::string_view::npos && (follows_option || sets_macro(first));
    std::string_view last = first;
    for (; has_value && part != parts.end(); last = *part++) {
      const Sequel sequel = sequel_of(*part);
      is_cut = is_cut || sequel == Sequel::likely_option;
      is_kept = is_kept || sequel == Sequel::likely_value;
      if (sequel >= Sequel::likely_option) break;
    }
    words.emplace_back(first.data(), last.data() + last.size());
  }
  if (is_cut || is_kept) {
    notes.push_back(
        fmt::format("'{}' is read as {}; to leave no doubt, give each option a string of its own, or write "
                    "`a - b` in a value",
                    flag, is_kept ? "having a minus sign in a macro's value" : "several options"));
  }
}

std::vector<std::string> words_of(const std::vector<std::string>& flags, std::vector<std::string>& notes) {
  std::vector<std::string> words;
  for (const std::string& flag : flags) {
    const bool is_operand =
        !words.empty() && passes_options_on(words.back()) && words.back().find('=') == std::string::npos;
    const std::string first = flag.substr(0, flag.find(' '));
    const std::size_t sign = first.find('=');
    const bool has_text = sign != std::string::npos && !sets_macro(first) &&
                          (flag.find(" -") == std::string::npos || passes_options_on(first.substr(0, sign)));
    if (is_operand || has_text) {
      words.push_back(flag);
    } else {
      split_flag(flag, words, notes);
    }
  }
  return words;
}

bool forces_include(std::string_view flag) {
  return is_option(flag, "-include --pre-include");
}

/// The host compiler is nvcc's preprocessor, so the macros that it is given reach device code too.
std::vector<std::string> with_host_macros(const std::vector<std::string>& flags) {
  std::vector<std::string> all;
  for (const std::string& flag : flags) {
    if (!is_option(flag, "-Xcompiler --compiler-options")) {
      all.push_back(flag);
      continue;
    }
    std::string list = operand_of(flag);
    if (list.size() > 1 && (list[0] == '"' || list[0] == '\'') && list.back() == list[0])
      list = list.substr(1, list.size() - 2);
    const std::vector<std::string_view> words = split_outside(list, ", ");
    const std::size_t before = all.size();
    std::vector<std::string> rest;
    for (std::string& option : join_operands({words.begin(), words.end()}))
      (sets_macro(option) || forces_include(option) ? all : rest).push_back(std::move(option));
    if (all.size() == before) {
      all.push_back(flag);
    } else if (!rest.empty()) {
      all.push_back("-Xcompiler=" + boost::join(rest, ","));
    }
  }
  return all;
}

std::string macro_of(const std::string& flag) {
  return flag[1] == '-' || flag[2] == '=' ? operand_of(flag) : flag.substr(2);
}

/// For nvcc, a comma begins the next macro, and for NVRTC it is part of a value. So it divides only where no
/// value has begun.
void add_macros(const std::string& flag, SortedFlags& sorted) {
  const std::string option = flag.starts_with("-D") || flag.starts_with("--def") ? "-D" : "-U";
  const std::string list = macro_of(flag);
  const std::vector<std::string_view> items = split_outside(list, ",");
  const auto name_of = [](std::string_view item) { return std::string(item.substr(0, item.find('='))); };
  for (auto item = items.begin(); item != items.end(); ++item) {
    const bool has_value = item->find('=') != std::string_view::npos;
    const std::string macro(item->data(),
                            has_value ? list.data() + list.size() : item->data() + item->size());
    sorted.nvrtc.push_back(option + boost::replace_all_copy(macro, "\\,", ","));
    sorted.directives += directive_in(sorted.nvrtc.back());
    if (!has_value) continue;
    const auto is_macro = [&](std::string_view later) { return is_identifier(name_of(later)); };
    if (item + 1 == items.end() || !std::all_of(item + 1, items.end(), is_macro)) return;
    sorted.notes.push_back(fmt::format(
        "{} gives {} a value with commas, where nvcc would see several macros; give each macro a flag of its "
        "own, or write a value's commas as \\,",
        flag, name_of(*item)));
    while (++item != items.end()) sorted.names_in_values.emplace(name_of(*item), flag);
    return;
  }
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
      "-run --run -res-usage --resource-usage -MD -MMD -MF -MT "
      "-src-in-ptx --source-in-ptx -compress-mode --compress-mode -no-compress --no-compress";
  if (is_option(flag, kOfBuild)) return "tilesmith runs the compiler's steps itself";
  return std::nullopt;
}

}  // namespace

std::vector<std::string> join_operands(const std::vector<std::string>& flags,
                                       std::vector<std::string>* notes) {
  std::vector<std::string> unread;
  const std::vector<std::string> words = words_of(flags, notes != nullptr ? *notes : unread);
  std::vector<std::string> joined;
  for (auto next = words.begin(); next != words.end();) {
    std::string& flag = joined.emplace_back(*next++);
    if (!flag.starts_with('-') || flag.find('=') != std::string::npos || next == words.end()) continue;
    if (passes_options_on(flag) || !next->starts_with('-'))
      flag += (is_option(flag, "-D -U -I") ? "" : "=") + *next++;
  }
  return joined;
}

bool names_options_file(const std::string& flag) {
  return is_option(flag, "-optf --options-file") || flag.starts_with('@') ||
         (is_option(flag, "-Xcompiler --compiler-options") && operand_of(flag).starts_with('@'));
}

std::string header_path_in(const std::string& flag) {
  if (flag.starts_with("-I")) return flag.substr(flag.starts_with("-I=") ? 3 : 2);
  return is_option(flag, "--include-path -isystem --system-include") ? operand_of(flag) : "";
}

std::string directive_in(const std::string& flag) {
  if (!sets_macro(flag)) return "";
  const bool defines = flag.starts_with("-D") || is_option(flag, "--define-macro");
  std::string macro = macro_of(flag);
  macro.erase(std::min(macro.find('\n'), macro.size()));
  if (!defines) return fmt::format("#undef {}\n", macro);
  const std::size_t sign = macro.find('=');
  return fmt::format("#define {} {}\n", macro.substr(0, sign),
                     sign == std::string::npos ? "1" : operand_of(macro));
}

bool SortedFlags::sets(const std::string& macro) const {
  return directives.find(fmt::format("#define {} ", macro)) != std::string::npos ||
         directives.find(fmt::format("#undef {}\n", macro)) != std::string::npos;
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
  for (const std::string& flag :
       with_single_ptxas_options(with_host_macros(join_operands(flags, &sorted.notes)))) {
    if (sets_macro(flag)) {
      add_macros(flag, sorted);
      continue;
    }
    if (forces_include(flag)) {
      const std::string files = operand_of(flag);
      for (const std::string_view file : split_outside(files, ",")) sorted.includes.emplace_back(file);
      continue;
    }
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
