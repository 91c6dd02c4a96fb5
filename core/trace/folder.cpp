#include "core/trace/folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <regex>

#include "core/support/error.hpp"
#include "core/trace/reader.hpp"
#include "core/trace/value_settings.hpp"

namespace tilesmith::trace {
namespace {

namespace fs = std::filesystem;

/// Another rank's files may be new, and are for that rank to judge.
std::vector<fs::path> earlier_files(const fs::path& folder, const std::optional<MpiLaunch>& launch) {
  static const std::regex ours(R"((?:job|rank-(\d{1,9}))\.(?:.*\.)?trace)");
  std::vector<fs::path> files = trace_files_in(folder);
  std::erase_if(files, [&](const fs::path& file) {
    const std::string name = file.filename().string();
    std::smatch match;
    if (!std::regex_match(name, match, ours)) return true;
    const int rank = match[1].matched ? std::stoi(match[1]) : -1;
    return launch && rank >= 0 && rank < launch->size && rank != launch->rank;
  });
  for (fs::path file : std::vector(files)) {
    if (fs::exists(file.replace_extension(kValuesExtension))) files.push_back(file);
  }
  for (const char* name : {output::kText, output::kCsv, output::kJson, output::kPage, output::kTimeline,
                           output::kValues, output::kGraph}) {
    if (fs::exists(folder / name)) files.push_back(folder / name);
  }
  return files;
}

}  // namespace

OutFolder::OutFolder(const fs::path& path, bool replace) : path_(fs::absolute(path)) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error || ::access(path.c_str(), W_OK) != 0)
    throw InputError(
        fmt::format("{}: cannot write there: {}", path.string(), error ? error.message() : errno_text()));
  if (fs::exists(path / "trials.db"))
    throw InputError(path.string() + ": this holds a run of `tune`; use another --out");
  earlier_ = earlier_files(path, launch_);
  if (!replace && !earlier_.empty())
    throw InputError(earlier_.front().string() +
                     " exists; use another --out, or add --force to replace the trace there");
}

std::string OutFolder::stem() const {
  return (path_ / (launch_ ? fmt::format("rank-{}", launch_->rank) : "job")).string();
}

void OutFolder::remove_earlier_files() const {
  std::error_code ignored;
  for (const fs::path& file : earlier_) fs::remove(file, ignored);
}

bool OutFolder::finish(Writer& writer) const {
  const FileDescriptor turn(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::flock(turn.get(), LOCK_EX);
  writer.add({.kind = Kind::end});
  if (!writer.flush()) throw Error(path_.string() + ": cannot write the trace; is the disk full?");
  for (int rank = 0; launch_ && rank < launch_->size; ++rank) {
    const fs::path file = path_ / fmt::format("rank-{}{}", rank, kExtension);
    if (!fs::exists(file) || !read_trace_file(file).ended) return false;
  }
  return true;
}

}  // namespace tilesmith::trace
