#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tilesmith {

/// Owns a file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

/// The bytes of a regular file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Throws an InputError unless the folder that would hold `file` exists.
void require_folder_of(const std::filesystem::path& file);

/// Readers see the old file or the whole new one, whenever this process dies. Without a `flush`, which takes
/// milliseconds, a power cut may still leave a torn one.
void write_atomically(const std::filesystem::path& path, std::string_view bytes, bool flush = true);

/// False, with `errno` set, unless every byte was written.
bool write_all(int fd, std::string_view bytes);

/// The text for the current `errno`.
std::string errno_text();

}  // namespace tilesmith
