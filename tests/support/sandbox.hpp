#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "core/config/config.hpp"
#include "search/gpu/environment.hpp"
#include "search/store/records.hpp"

namespace tilesmith::test {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Tests run in the source tree, and find the build tree from their own program.
fs::path build_dir();
std::string source_path(const std::string& relative);

/// The built-in plugins and the real worker.
Environment real_environment();

/// The message of the InputError that `action` throws, or "no error".
std::string input_error(const std::function<void()>& action);

/// Polls `condition` for up to 45 seconds.
bool eventually(const std::function<bool()>& condition);

struct Outcome {
  int code = 0;  ///< 128 plus the signal, if one ended it.
  std::string out, err;

  Json json() const { return Json::parse(out); }
  Json problem(std::size_t place = 0) const { return json().at("problems").at(place); }
  /// How many candidates `check --compile` has compiled without an error.
  int compiled() const;
};

/// A temporary folder in which a test uses tilesmith as a user would.
class Sandbox : public ::testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  std::string path(const std::string& name) const { return (folder_ / name).string(); }
  std::string write(const std::string& name, const std::string& text) const;
  std::string read(const std::string& name) const;

  pid_t start_program(std::vector<std::string> arguments) const;
  pid_t start(std::vector<std::string> arguments) const;
  Outcome finish(pid_t child) const;
  Outcome tilesmith(const std::vector<std::string>& arguments) const { return finish(start(arguments)); }

  /// Fails the test unless CMake succeeds.
  void run_cmake(std::vector<std::string> arguments) const;

  /// `tune --json` of this config text, into the folder "run".
  std::vector<std::string> tune_command(const std::string& config,
                                        const std::vector<std::string>& more = {}) const;
  Outcome tune(const std::string& config, const std::vector<std::string>& more = {}) const {
    return tilesmith(tune_command(config, more));
  }

  std::vector<Problem> problems(const std::string& config, const std::string& arch = "sm_90a") const;
  std::vector<Trial> stored_trials(const std::string& problem) const;

  /// Stops `tune` with `signal` once `ready` holds, and expects all of its processes to end.
  Outcome stop_tuning(const std::string& config, int signal, const std::function<bool()>& ready) const;

  /// Stops a run of `trials` trials part of the way, and expects the same command to finish it without loss.
  void expect_resume_after(int signal, const std::string& config, const std::string& problem,
                           std::size_t trials) const;

  std::map<std::string, std::string> variables;  ///< Added to the environment of what is started.

 private:
  fs::path folder_;
};

/// A Sandbox with the test device of test_worker.cpp in place of the GPU.
class OnTestDevice : public Sandbox {
 protected:
  OnTestDevice();

  /// The kernel of `scripted`. It starts out as "k.cu".
  static constexpr const char* kScriptedSource = "__global__ void k(float, float, float, float, float*) {}\n";

  /// A [[kernel]] named "k" with a parameter I, whose behaviour is given by expressions over I.
  struct Script {
    std::string values = "list(range(10))";
    std::string time = "100 + I", fault = "0", efficiency = "1", pause = "0";
    std::string search, more;
    bool has_reference = true;
  };
  std::string scripted(const Script& script) const;
};

/// A Sandbox that skips the test where there is no GPU.
class OnGpu : public Sandbox {
 protected:
  void SetUp() override;
};

/// A Sandbox with the real worker. Its parameter says whether that has a GPU, or runs the kernels of
/// tests/host_gpu/kernels.cpp on the host. Instantiate it as `Gpu` with true, and as `Host` with false.
class OnGpuOrHost : public OnGpu, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override;
  fs::path worker() const;
  /// With that worker. On the host, it takes no lock that other tests wait for.
  Environment rig_environment() const;
};

}  // namespace tilesmith::test
