#include "core/trace/symbols.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "core/support/files.hpp"

namespace tilesmith::trace {
namespace {

using Resolved = std::map<std::uint64_t, CallPath>;

bool begins_like(const std::string& module, std::initializer_list<const char*> names) {
  const std::string file = std::filesystem::path(module).filename();
  return std::ranges::any_of(names, [&](const char* name) { return file.starts_with(name); });
}

std::optional<std::string> run_addr2line(std::string module, const Resolved& offsets) {
  const FileDescriptor in(::memfd_create("in", MFD_CLOEXEC)), out(::memfd_create("out", MFD_CLOEXEC));
  for (const auto& [offset, frames] : offsets) write_all(in.get(), fmt::format("{:#x}\n", offset));
  ::lseek(in.get(), 0, SEEK_SET);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = "addr2line", flags = "-afiCe";
  const std::array<char*, 4> arguments{program.data(), flags.data(), module.data(), nullptr};
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  return read_file(fmt::format("/proc/self/fd/{}", out.get())).value_or("");
}

/// After each offset come pairs of lines: a function, and "FILE:LINE" with perhaps a remark.
void parse(const std::string& text, const std::string& module, Resolved& resolved) {
  std::istringstream lines(text);
  std::uint64_t offset = 0;
  for (std::string function, place; std::getline(lines, function);) {
    if (function.starts_with("0x")) {
      offset = std::strtoull(function.c_str(), nullptr, 16);
    } else if (std::getline(lines, place)) {
      const std::size_t colon = place.rfind(':');
      const int line = std::atoi(place.c_str() + (colon + 1));
      resolved[offset].push_back(
          {function == "??" ? "" : function, line > 0 ? place.substr(0, colon) : "", line, module, offset});
    }
  }
}

}  // namespace

bool resolve_symbols(std::vector<CallPath>& paths) {
  std::map<std::string, Resolved> modules;
  for (CallPath& path : paths) {
    std::erase_if(path, [](const Frame& frame) {
      return begins_like(frame.module, {"libcuda.", "libcupti.", "tracer.so"});
    });
    for (const Frame& frame : path) {
      // These have no lines, and take seconds to read.
      if (!frame.module.empty() && !begins_like(frame.module, {"libcublas", "libcudnn", "libtorch", "libc."}))
        modules[frame.module][frame.offset];
    }
  }
  for (auto& [module, resolved] : modules) {
    const std::optional<std::string> text = run_addr2line(module, resolved);
    if (!text) return false;
    parse(*text, module, resolved);
  }
  for (CallPath& path : paths) {
    for (Frame& frame : std::exchange(path, {})) {
      const CallPath& named = modules[frame.module][frame.offset];
      path.insert(path.end(), named.begin(), named.end());
      if (named.empty()) path.push_back(std::move(frame));
    }
  }
  return true;
}

}  // namespace tilesmith::trace
