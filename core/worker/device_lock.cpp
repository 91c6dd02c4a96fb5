#include "core/worker/device_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "core/base/error.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/shared_file.hpp"
#include "core/base/stopwatch.hpp"

namespace tilesmith {
namespace {

[[noreturn]] void fail_to_lock(const std::string& path) {
  throw Error(fmt::format("cannot lock the GPU with {}: {}; set TILESMITH_LOCK_DIR to another folder", path,
                          errno_text()));
}

FileDescriptor open_lock_file(const std::string& path) {
  // On NFS, flock becomes a byte-range lock, which needs a file that is open for writing.
  FileDescriptor file = open_shared_file(path);
  if (file.get() < 0 && errno == EACCES)  // A local disk can still lock a file that another user made.
    file = FileDescriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (file.get() < 0) fail_to_lock(path);
  return file;
}

/// Polls, since a blocking flock would not see an interrupt.
FileDescriptor take_lock_file(const std::string& path) {
  constexpr double kLongWaitS = 30;
  FileDescriptor file = open_lock_file(path);
  bool explained = false;
  for (const Stopwatch watch; ::flock(file.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK) fail_to_lock(path);
    throw_if_interrupted();
    if (watch.seconds() > kLongWaitS && !std::exchange(explained, true))
      fmt::print(stderr, "Waiting for the GPU: another process holds {}\n", path);
    std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(watch.seconds() / 32, 2e-4, 0.02)));
  }
  return file;
}

}  // namespace

DeviceLock::DeviceLock(const std::filesystem::path& folder, const std::string& uuid)
    : stem_(folder / ("tilesmith-gpu-" + uuid)) {}

void DeviceLock::lock() {
  if (stem_.empty()) return;
  // Whoever waits holds the place of the next, or a busy process would take the lock back every time.
  const FileDescriptor next = take_lock_file(stem_ + ".next");
  held_ = take_lock_file(stem_ + ".lock");
}

}  // namespace tilesmith
