#pragma once

#include <filesystem>

#include "search/store/records.hpp"

namespace tilesmith {

/// Measurements of an earlier run, as a T4 results file holds them. docs/outputs.md gives the fields that
/// tilesmith adds to that format.
struct Recording {
  struct Problem {
    std::string name;  ///< Empty in a file that names no problems, whose trials then serve any.
    std::string sizes;
    std::vector<Trial> trials;
    std::vector<Placing> baselines;
  };

  DeviceInfo device;
  std::string compiler;
  bool replayed = false;
  std::vector<Problem> problems;
};

/// The bytes of a plain or gzipped file. A fault is an InputError.
std::string read_maybe_gzipped(const std::filesystem::path& file);

/// Also reads the files of other_tuners.hpp. A fault is an InputError that begins with `name`.
Recording parse_recording(const std::string& text, const std::string& name);

std::string format_recording(const Recording& recording);

}  // namespace tilesmith
