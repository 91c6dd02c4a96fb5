#include "tests/support/sandbox.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "core/base/stopwatch.hpp"
#include "core/worker/remote_device.hpp"
#include "search/store/store.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith::test {
namespace {

struct ProcessState {
  char state = 'X';
  pid_t parent = 0;
};

ProcessState state_of(const std::string& pid) {
  std::string line;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), line);
  ProcessState found;
  if (!line.empty()) std::istringstream(line.substr(line.rfind(')') + 1)) >> found.state >> found.parent;
  return found;
}

std::vector<std::string> children_of(pid_t parent) {
  std::vector<std::string> children;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const std::string pid = entry.path().filename();
    if (std::isdigit(pid[0]) != 0 && state_of(pid).parent == parent) children.push_back(pid);
  }
  return children;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(),
                 [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

fs::path build_dir() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

std::string source_path(const std::string& relative) {
  return fs::absolute(relative).string();
}

Environment real_environment() {
  return {.worker = build_dir() / "libexec/tilesmith/tilesmith-worker",
          .plugin_dirs = {build_dir() / "lib/tilesmith/plugins"},
          .cache_dir = build_dir() / "tests/cache"};
}

std::string input_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

bool eventually(const std::function<bool()>& condition) {
  for (const Stopwatch watch; watch.seconds() < 45;
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (condition()) return true;
  }
  return false;
}

int Outcome::compiled() const {
  int count = 0;
  const Json problems = json().at("problems");
  for (const Json& problem : problems) {
    for (const Json& family : problem["families"]) {
      for (const Json& candidate : family["compiles"]) count += candidate["status"] == "ok" ? 1 : 0;
    }
  }
  return count;
}

Sandbox::Sandbox() {
  // Every test also shows that awkward paths work.
  std::string pattern = (fs::temp_directory_path() / "tilesmith t\xC3\xA9st's XXXXXX").string();
  folder_ = ::mkdtemp(pattern.data());
  variables["TILESMITH_CACHE_DIR"] = real_environment().cache_dir;
  variables["TILESMITH_WINNERS_DIR"] = path("winners");
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Sandbox::write(const std::string& name, const std::string& text) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(path(name), std::ios::binary) << text;
  return path(name);
}

std::string Sandbox::read(const std::string& name) const {
  return read_file(path(name)).value_or("");
}

pid_t Sandbox::start_program(std::vector<std::string> arguments) const {
  std::vector<std::string> environment;
  for (const auto& [name, value] : variables) environment.push_back(name + "=" + value);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    if (!variables.contains(setting.substr(0, setting.find('=')))) environment.push_back(setting);
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, 1, path("stdout").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  ::posix_spawn_file_actions_addopen(&actions, 2, path("stderr").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = -1;
  const int error = ::posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr,
                                   c_strings(arguments).data(), c_strings(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? child : -1;
}

void Sandbox::run_cmake(std::vector<std::string> arguments) const {
  if (arguments.front() == "-S") {
    arguments.emplace_back("-GNinja");
    // Most of an export is the runtime, which is the same in every test.
    if (const pid_t probe = start_program({"ccache", "--version"}); probe > 0 && finish(probe).code == 0) {
      arguments.push_back(
          "-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_NOHASHDIR=1;CCACHE_BASEDIR=" + folder_.string() +
          ";CCACHE_DIR=" + (build_dir() / "tests/ccache").string() + ";ccache");
    }
  }
  arguments.insert(arguments.begin(), "cmake");
  const Outcome outcome = finish(start_program(arguments));
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

pid_t Sandbox::start(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), build_dir() / "bin/tilesmith");
  return start_program(std::move(arguments));
}

Outcome Sandbox::finish(pid_t child) const {
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) != child) return {.code = 127};
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read("stdout"), read("stderr")};
}

std::vector<std::string> Sandbox::tune_command(const std::string& config,
                                               const std::vector<std::string>& more) const {
  std::vector<std::string> arguments{"tune", write("config.toml", config), "--out", path("run"), "--json"};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

std::vector<Problem> Sandbox::problems(const std::string& config, const std::string& arch) const {
  static const Catalog catalog(real_environment().plugin_dirs);
  return Config(write("config.toml", config), StrategyRegistry().names())
      .problems(catalog, typical_device(arch));
}

std::vector<Trial> Sandbox::stored_trials(const std::string& problem) const {
  try {
    return Store(path("run"), Store::Access::read).current_trials(problem);
  } catch (const Error&) {
    return {};  // The run has not made its store yet.
  }
}

Outcome Sandbox::stop_tuning(const std::string& config, int signal,
                             const std::function<bool()>& ready) const {
  const pid_t host = start(tune_command(config));
  if (host < 0) return {.code = 127};
  EXPECT_TRUE(eventually(ready));
  const std::vector<std::string> workers = children_of(host);
  EXPECT_FALSE(workers.empty());
  ::kill(host, signal);
  Outcome outcome = finish(host);
  for (const std::string& worker : workers) {
    EXPECT_TRUE(
        eventually([&] { return std::string("XZ").find(state_of(worker).state) != std::string::npos; }));
  }
  return outcome;
}

void Sandbox::expect_resume_after(int signal, const std::string& config, const std::string& problem,
                                  std::size_t trials) const {
  std::vector<Trial> finished;
  const Outcome stopped =
      stop_tuning(config, signal, [&] { return (finished = stored_trials(problem)).size() >= 3; });
  EXPECT_EQ(stopped.code, 128 + signal) << stopped.err;
  const std::size_t kept = stored_trials(problem).size();
  EXPECT_GE(kept, finished.size());
  ASSERT_LT(kept, trials);

  const Outcome resumed = tune(config);
  ASSERT_EQ(resumed.code, 0) << resumed.err;
  EXPECT_THAT(resumed.err, HasSubstr(fmt::format("({} resumed)", kept)));
  const std::vector<Trial> all = stored_trials(problem);
  ASSERT_EQ(all.size(), trials);
  for (std::size_t i = 0; i < finished.size(); ++i) {
    EXPECT_EQ(all[i].key, finished[i].key);
    EXPECT_EQ(all[i].search_s, finished[i].search_s) << "it was measured again";
  }
}

OnTestDevice::OnTestDevice() {
  variables["TILESMITH_WORKER"] = build_dir() / "tests/test_worker";
  variables["TILESMITH_TEST_LOG"] = path("events");
  write("k.cu", kScriptedSource);
}

std::string OnTestDevice::scripted(const Script& script) const {
  std::string config =
      fmt::format(R"toml(
[search]
{}
[[kernel]]
name = "k"
source = "k.cu"
entry = "k"
problem = {{ n = 100 }}
dynamic = "n"
params = {{ I = "{}" }}
defines = []
grid = [1]
block = [32]
args = [
  {{ name = "time", type = "f32", value = "{}" }},
  {{ name = "fault", type = "f32", value = "{}" }},
  {{ name = "efficiency", type = "f32", value = "{}" }},
  {{ name = "pause", type = "f32", value = "{}" }},
  {{ name = "y", type = "f32", shape = ["n"], role = "out" }},
]
reference.args = [
  {{ name = "time", type = "f32", value = 0 }},
  {{ name = "fault", type = "f32", value = 0 }},
  {{ name = "efficiency", type = "f32", value = 0 }},
  {{ name = "pause", type = "f32", value = 0 }},
  {{ name = "y", type = "f32", shape = ["n"], role = "out" }},
]
{}
)toml",
                  script.search.empty() ? "strategy = 'exhaustive'" : script.search, script.values,
                  script.time, script.fault, script.efficiency, script.pause, script.more);
  const std::size_t reference = config.find("reference"), end = config.find("\n]\n", reference) + 3;
  return script.has_reference ? config : config.erase(reference, end - reference);
}

void OnGpu::SetUp() {
  static const std::string obstacle = []() -> std::string {
    try {
      return RemoteDevice(real_environment().worker, 10).list().empty() ? "none was found" : "";
    } catch (const Error& error) {
      return error.what();
    }
  }();
  if (!obstacle.empty()) GTEST_SKIP() << "needs a GPU: " << obstacle;
}

void OnGpuOrHost::SetUp() {
  if (GetParam()) return OnGpu::SetUp();
  variables["TILESMITH_WORKER"] = worker();
  variables["TILESMITH_LOCK_DIR"] = path("");  // Each test has a device of its own.
}

fs::path OnGpuOrHost::worker() const {
  return GetParam() ? real_environment().worker : build_dir() / "tests/host_worker";
}

Environment OnGpuOrHost::rig_environment() const {
  Environment environment = real_environment();
  environment.worker = worker();
  if (!GetParam()) environment.lock_dir = path("");
  return environment;
}

}  // namespace tilesmith::test
