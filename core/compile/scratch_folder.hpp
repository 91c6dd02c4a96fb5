#pragma once

#include <sys/types.h>

#include <vector>

#include "core/base/files.hpp"

namespace tilesmith {

/// A temporary folder to run programs in. It is removed even if this process is killed, as compile workers
/// are when a search ends.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Adds what the command prints to `log`. True if it succeeded.
  bool run(const std::vector<std::string>& command, std::string& log) const;

 private:
  std::filesystem::path path_;
  FileDescriptor lifeline_;  ///< The cleaner waits for this pipe to close.
  pid_t cleaner_ = -1;
};

}  // namespace tilesmith
