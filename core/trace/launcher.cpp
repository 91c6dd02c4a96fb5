#include "core/trace/launcher.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <regex>
#include <sstream>
#include <thread>

#include "core/counters/nvml.hpp"
#include "core/support/error.hpp"
#include "core/support/interrupt.hpp"
#include "core/support/mpi_launch.hpp"
#include "core/support/stopwatch.hpp"
#include "core/trace/cpu_counters.hpp"
#include "core/trace/reader.hpp"

namespace tilesmith::trace {
namespace {

namespace fs = std::filesystem;

/// The launcher's file is STEM.trace, and those of its processes STEM.*.trace.
std::string stem_of(std::optional<int> rank) {
  return rank ? fmt::format("rank-{}", *rank) : "job";
}

/// Ranks share the folder and start at different times, so each answers only for its own files. Rank 0 also
/// does for those that no rank has.
std::vector<fs::path> earlier_files(const fs::path& folder, const std::optional<MpiLaunch>& launch) {
  static const std::regex ours(R"((?:job|rank-(\d{1,9}))\.(?:.*\.)?trace)");
  std::vector<fs::path> files = trace_files_in(folder);
  std::erase_if(files, [&](const fs::path& file) {
    const std::string name = file.filename().string();
    std::smatch match;
    if (!std::regex_match(name, match, ours)) return true;
    const int rank = match[1].matched ? std::stoi(match[1]) : 0;
    return launch && launch->rank != (rank < launch->size ? rank : 0);
  });
  return files;
}

void prepare_folder(const LaunchOptions& options, const std::optional<MpiLaunch>& launch) {
  const std::string folder = options.folder.string();
  std::error_code error;
  fs::create_directories(options.folder, error);
  if (error) throw InputError(fmt::format("{}: cannot make this folder: {}", folder, error.message()));
  if (fs::exists(options.folder / "trials.db"))
    throw InputError(folder + ": this holds a run of `tune`; use another --out");
  for (const fs::path& file : earlier_files(options.folder, launch)) {
    if (!options.replace)
      throw InputError(folder + ": this holds a trace; use another --out, or add --force");
    fs::remove(file);
  }
}

/// Before the folder is touched, so that a misspelt command costs no earlier trace.
void require_program(const std::string& name) {
  const auto runs = [](const fs::path& file) {
    return ::access(file.c_str(), X_OK) == 0 && !fs::is_directory(file);
  };
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "/bin:/usr/bin");
  const bool is_path = name.find('/') != std::string::npos;
  if (is_path && runs(name)) return;
  for (std::string folder; !is_path && std::getline(folders, folder, ':');) {
    if (runs(fs::path(folder) / name)) return;
  }
  throw InputError(fmt::format("{}: there is no such program{}", name,
                               runs(name) ? " on the PATH; write ./" + name : ", or it may not be run"));
}

std::vector<std::string> traced_environment(const LaunchOptions& options, const std::string& stem) {
  const std::string library = fs::absolute(options.library).string();
  std::map<std::string, std::string> added{
      {"CUDA_INJECTION64_PATH", library},
      {"NVTX_INJECTION64_PATH", library},
      {kStemVariable, fs::absolute(options.folder / stem).string() + "."}};
  if (options.all_calls) added[kAllCallsVariable] = "1";
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!added.contains({*variable, std::strcspn(*variable, "=")})) variables.emplace_back(*variable);
  }
  for (const auto& [name, value] : added) variables.push_back(name + "=" + value);
  return variables;
}

pid_t spawn_program(std::vector<std::string> command, std::vector<std::string> variables,
                    bool keep_stdout_clear) {
  const auto pointers = [](std::vector<std::string>& texts) {
    std::vector<char*> all(texts.size() + 1);
    std::ranges::transform(texts, all.begin(), [](std::string& text) { return text.data(); });
    return all;
  };
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (keep_stdout_clear) ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = -1;
  const int error = ::posix_spawnp(&child, command.front().c_str(), &actions, nullptr,
                                   pointers(command).data(), pointers(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw InputError(fmt::format("{}: cannot run it: {}", command.front(), std::strerror(error)));
  return child;
}

/// Reads every GPU of the machine, since only the finished trace tells which the program used.
class SensorLog {
 public:
  explicit SensorLog(Writer& writer) : writer_(writer) {
    try {
      gpus_ = GpuSensors::all();
    } catch (const Error& error) {
      writer_.add_fact(fact::kWarning, fmt::format("no power, clocks or memory: {}", error.what()));
    }
    for (std::uint32_t i = 0; i < gpus_.size(); ++i) {
      writer_.add({.kind = Kind::gpu,
                   .name = writer_.text(gpus_[i].name()),
                   .note = writer_.text(gpus_[i].uuid()),
                   .device = i});
    }
  }

  /// Reading the energy takes the driver milliseconds, so it is not done each time.
  void sample(bool with_energy = true) {
    for (std::uint32_t i = 0; i < gpus_.size(); ++i) {
      const auto add = [&, time = now()](const char* name, std::optional<std::uint64_t> value) {
        if (!value) return;
        writer_.add({.kind = Kind::sample,
                     .name = writer_.text(name),
                     .device = i,
                     .start = time,
                     .end = time,
                     .amount = *value});
      };
      if (with_energy) add(sensor::kMillijoules, gpus_[i].millijoules());
      add(sensor::kMilliwatts, gpus_[i].milliwatts());
      add(sensor::kSmMhz, gpus_[i].sm_mhz());
      add(sensor::kMemoryMhz, gpus_[i].memory_mhz());
      add(sensor::kMemoryBytes, gpus_[i].used_bytes());
    }
    writer_.flush();
  }

 private:
  Writer& writer_;
  std::vector<GpuSensors> gpus_;
};

LaunchOutcome watch_program(pid_t child, SensorLog& sensors) {
  constexpr double kSamplePeriodS = 0.1;  // NVML's own.
  constexpr double kGraceS = 2;           // Ctrl-C reaches the program too, and it may be tidying up.
  std::optional<Stopwatch> since_interrupt;
  bool told_to_end = false;
  int status = 0, samples = 0;
  for (Stopwatch since_sample; ::waitpid(child, &status, WNOHANG) == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (since_sample.seconds() >= kSamplePeriodS) {
      since_sample = {};
      sensors.sample(++samples % 20 == 0);
    }
    if (is_interrupted() && !since_interrupt) since_interrupt.emplace();
    if (since_interrupt && since_interrupt->seconds() > kGraceS && !std::exchange(told_to_end, true))
      ::kill(child, SIGTERM);
  }
  LaunchOutcome outcome{.interrupted = is_interrupted()};
  if (WIFSIGNALED(status)) outcome.failure = fmt::format("died: {}", ::strsignal(WTERMSIG(status)));
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
    outcome.failure = fmt::format("exited with code {}", WEXITSTATUS(status));
  return outcome;
}

bool all_ranks_ended(const fs::path& folder, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    const fs::path file = folder / (stem_of(rank) + kExtension);
    if (!fs::exists(file) || !read_trace_file(file).ended) return false;
  }
  return true;
}

}  // namespace

LaunchOutcome run_traced(const LaunchOptions& options) {
  if (options.command.empty()) throw InputError("name the program to trace, after --");
  require_program(options.command.front());
  if (!fs::exists(options.library))
    throw Error(options.library.string() + " is missing; build or install it");
  const std::optional<MpiLaunch> launch = detect_launch();
  prepare_folder(options, launch);

  const std::string stem = stem_of(launch ? std::optional(launch->rank) : std::nullopt);
  Writer writer(options.folder / (stem + kExtension), fmt::format("{}", fmt::join(options.command, " ")));
  SensorLog sensors(writer);
  sensors.sample();
  const CpuCounters counters;
  const std::uint64_t started = now();
  writer.add_fact(fact::kLauncher, "");
  LaunchOutcome outcome = watch_program(
      spawn_program(options.command, traced_environment(options, stem), options.keep_stdout_clear), sensors);
  writer.add_fact(fact::kWall, "", now() - started);
  sensors.sample();
  counters.write(writer);
  if (!outcome.failure.empty()) writer.add_fact(fact::kFailure, outcome.failure);

  // Of ranks that end together, just one is the last.
  const FileDescriptor turn(::open(options.folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::flock(turn.get(), LOCK_EX);
  writer.add({.kind = Kind::end});
  if (!writer.flush()) throw Error(options.folder.string() + ": cannot write the trace; is the disk full?");
  outcome.is_last = !launch || all_ranks_ended(options.folder, launch->size);
  return outcome;
}

}  // namespace tilesmith::trace
