#pragma once

#include <filesystem>
#include <string>

#include "core/base/files.hpp"

namespace tilesmith {

/// Where every user's processes meet. Not TMPDIR, which differs between jobs.
inline constexpr const char* kDefaultLockDir = "/tmp";

/// Lets one process of the machine at a time use a GPU. The system frees it if the holder dies.
class DeviceLock {
 public:
  /// Locks nothing.
  DeviceLock() = default;
  DeviceLock(const std::filesystem::path& folder, const std::string& uuid);

  /// Waits for as long as it takes, unless the job is interrupted.
  void lock();
  void unlock() { held_ = FileDescriptor(); }

 private:
  std::string stem_;
  FileDescriptor held_;
};

}  // namespace tilesmith
