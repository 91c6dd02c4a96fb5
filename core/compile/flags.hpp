#pragma once

#include <map>
#include <string>
#include <vector>

// Users write `flags` as they would for NVRTC or for nvcc.

namespace tilesmith {

/// In Sources::files, if the flags have -include. It includes those files, and comes ahead of the source. The
/// sources get them as `#include` lines among their given macros.
inline constexpr const char* kForcedIncludesFile = "tilesmith/flags.cuh";

/// One string for each option: {"-Xptxas", "-v", "-D N"} gives {"-Xptxas=-v", "-DN"}. `notes` gets one for
/// each flag that could be read in another way.
std::vector<std::string> join_operands(const std::vector<std::string>& flags,
                                       std::vector<std::string>* notes = nullptr);

/// True for --options-file, whose options no key would cover.
bool names_options_file(const std::string& flag);

/// The folder that an option such as -I names. Empty for any other option.
std::string header_path_in(const std::string& flag);

/// The `#define` or `#undef` line that an option such as -D stands for. Empty for any other option.
std::string directive_in(const std::string& flag);

struct SortedFlags {
  std::vector<std::string> nvrtc, nvcc;
  std::string directives;             ///< For nvcc, which would give a macro's text to a shell.
  std::vector<std::string> notes;     ///< On the options that neither compiler gets, or that are in doubt.
  std::vector<std::string> includes;  ///< The files of -include, in order.
  /// With its flag, each name after a comma in a macro's value. nvcc would define it too.
  std::map<std::string, std::string> names_in_values;
  bool is_relocatable = false;
  bool optimises_at_link = false;  ///< -dlto, which neither list has.

  /// True if they define or undefine it.
  bool sets(const std::string& macro) const;
};

/// Each compiler gets -std=c++20 unless the flags choose a standard.
SortedFlags sort_flags(const std::vector<std::string>& flags);

}  // namespace tilesmith
