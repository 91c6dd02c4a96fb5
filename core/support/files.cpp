#include "core/support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "core/support/error.hpp"

namespace tilesmith {

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) ::close(fd_);
}

std::optional<std::string> read_file(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void require_folder_of(const std::filesystem::path& file) {
  if (!std::filesystem::is_directory(std::filesystem::absolute(file).parent_path()))
    throw InputError(file.string() + ": its folder does not exist; make it first");
}

void write_atomically(const std::filesystem::path& path, std::string_view bytes, bool flush) {
  const std::string temporary = fmt::format("{}.{}.tmp", path.string(), ::gettid());
  const FileDescriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.get() < 0 || !write_all(file.get(), bytes) || (flush && ::fdatasync(file.get()) != 0) ||
      ::rename(temporary.c_str(), path.c_str()) != 0) {
    const std::string cause = errno_text();
    ::unlink(temporary.c_str());
    throw Error(fmt::format("cannot write {}: {}", path.string(), cause));
  }
}

std::string errno_text() {
  return std::generic_category().message(errno);
}

}  // namespace tilesmith
