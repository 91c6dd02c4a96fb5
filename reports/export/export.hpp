#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

struct Options {
  std::filesystem::path run, out;
  std::string name;  ///< Of the library. By default, that of `out`.
  std::vector<std::string> only;
};

/// Writes a library of a run's winners. It replaces an earlier export in `out`, and touches no other file.
Bundle export_run(const Options& options, const Environment& environment);

}  // namespace tilesmith::exports
