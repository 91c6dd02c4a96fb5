#include "core/compile/scratch_folder.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"

namespace tilesmith {
namespace {

/// The script gets `arguments` as $0, $1 and so on. With an `input`, it is in a process group of its own.
pid_t start_script(const char* script, std::vector<std::string> arguments, int input = -1) {
  arguments.insert(arguments.begin(), {"/bin/sh", "-c", script});
  auto pointers = transformed(arguments, [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawnattr_init(&attributes);
  if (input >= 0) {
    ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  }
  pid_t pid = -1;
  const int error = ::posix_spawn(&pid, pointers[0], &actions, &attributes, pointers.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error("cannot start /bin/sh: " + std::generic_category().message(error));
  return pid;
}

bool succeeds(pid_t pid) {
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::canonical(std::filesystem::temp_directory_path()) / "tilesmith-XXXXXX";
  std::array<int, 2> ends{};
  if (::mkdtemp(name.data()) == nullptr || ::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error("cannot make " + name + ": " + errno_text() + "; set TMPDIR to a folder that can be written");
  path_ = name;
  const FileDescriptor far_end(ends[0]);
  lifeline_ = FileDescriptor(ends[1]);
  cleaner_ = start_script(R"(read -r line; rm -rf "$0")", {name}, far_end.get());
}

ScratchFolder::~ScratchFolder() {
  lifeline_.close();
  succeeds(cleaner_);
}

bool ScratchFolder::run(const std::vector<std::string>& command, std::string& log) const {
  std::vector<std::string> arguments{path_};
  arguments.insert(arguments.end(), command.begin(), command.end());
  const bool succeeded =
      succeeds(start_script(R"(cd "$0" && LC_ALL=C TMPDIR=. exec "$@" </dev/null >log 2>&1)", arguments));
  log += read_file(path_ / "log").value_or("");
  return succeeded;
}

}  // namespace tilesmith
