#pragma once

#include <string>
#include <vector>

// Users write `flags` as they would for NVRTC or for nvcc.

namespace tilesmith {

/// One string for each option: {"-Xptxas", "-v", "-D N"} gives {"-Xptxas=-v", "-DN"}.
std::vector<std::string> join_operands(const std::vector<std::string>& flags);

/// The folder or the file that an option such as -I names. Empty for any other option.
std::string header_path_in(const std::string& flag);

/// The `#define` or `#undef` line that an option such as -D stands for. Empty for any other option.
std::string directive_in(const std::string& flag);

struct SortedFlags {
  std::vector<std::string> nvrtc, nvcc;
  std::string directives;          ///< For nvcc, which would give a macro's text to a shell.
  std::vector<std::string> notes;  ///< On the options that neither compiler gets.
  bool is_relocatable = false;
  bool optimises_at_link = false;  ///< -dlto, which neither list has.
};

/// Each compiler gets -std=c++20 unless the flags choose a standard.
SortedFlags sort_flags(const std::vector<std::string>& flags);

}  // namespace tilesmith
