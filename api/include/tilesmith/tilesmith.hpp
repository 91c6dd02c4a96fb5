// Tuning from a program, and calling the winners. docs/api.md is the manual.
//
// Later versions add functions, enumerators, and fields at the end of a struct, and change nothing else. So
// set fields by name, and do not bind a whole struct with `auto [a, b]`.
//
// Any thread may call these functions, any number of times. Calls take turns: one runs, and the others wait.
// The members of Run, Layer and Network do not take turns.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#define TILESMITH_API __attribute__((visibility("default")))

struct CUstream_st;

namespace tilesmith::api {

/// The job failed, for example for want of a GPU.
class TILESMITH_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The config, an option or an argument is at fault. The message names the place, the cause and the way out.
class TILESMITH_API InputError : public Error {
 public:
  using Error::Error;
};

/// The library's version, such as "0.1.0".
TILESMITH_API std::string version();

// ---- Tuning

struct Progress {
  enum class Stage { searching, racing, done };

  std::string problem{};
  std::size_t number = 0;    ///< The problem's place in the run, from 1.
  std::size_t problems = 0;  ///< In the run.
  Stage stage = Stage::searching;
  std::size_t trials = 0;   ///< Of this problem so far.
  std::size_t resumed = 0;  ///< Those of them that an earlier run left.
  std::optional<double> best_us{};
  std::string best_family{};
  std::optional<double> seconds_left{};  ///< Of this problem's search.

  std::size_t problems_done = 0;             ///< Problems run side by side, and end in any order.
  double share_done = 0;                     ///< Of the whole run, from 0 to 1.
  std::optional<double> run_seconds_left{};  ///< An estimate for the whole run.
};

/// For a config that is an ONNX model. They are the flags of docs/importing.md.
struct ModelOptions {
  std::vector<std::int64_t> batches{};         ///< The model's own if empty, or else 1.
  std::map<std::string, std::int64_t> dims{};  ///< The sizes of its symbolic dimensions.
  std::string dtype{};                         ///< "f32", "tf32", "f16" or "bf16"; the model's if empty.
  std::string layout{};                        ///< "nchw" or "nhwc"; what suits the type if empty.
  std::vector<std::int64_t> lengths{};         ///< The tokens of a call, to tune for.
  std::int64_t max_length = 0;                 ///< If not 0, any length up to this is served.
  std::int64_t cache = 0;  ///< If not 0, the tokens that its cache of keys and values holds.
};

struct TuneOptions {
  // These override the config's `[search]` keys.
  std::optional<std::string> strategy{};
  std::optional<std::chrono::duration<double>> budget{};
  std::optional<std::int64_t> max_trials{};
  std::optional<std::int64_t> seed{};

  std::optional<std::filesystem::path> replay{};  ///< A recording to search instead of using a GPU.
  int device = 0;

  std::vector<std::string> only{};                   ///< Layers, kernels or problems; all if empty.
  std::vector<std::filesystem::path> plugin_dirs{};  ///< Searched before the others.
  std::filesystem::path cache_dir{};                 ///< For compiled kernels; the usual one if empty.
  std::size_t jobs = 0;                              ///< Compile processes; 0 for one on each core.

  /// Called on the caller's thread. If it throws, the run stops in good order and `tune` throws the same.
  std::function<void(const Progress&)> on_progress{};
  /// Stops the run in good order: every finished trial is kept.
  std::stop_token stop{};

  std::vector<int> devices{};  ///< Several GPUs of one model, instead of `device`.
  bool all_devices = false;    ///< Or every GPU of this machine.

  std::vector<std::filesystem::path> warm_start{};  ///< Earlier runs or recordings to learn from.

  bool no_baselines = false;            ///< Skips the race against the vendor's library.
  bool no_counters = false;             ///< Skips the finalists' hardware counters.
  bool fresh = false;                   ///< Ignores the winners that earlier runs remember.
  std::filesystem::path winners_dir{};  ///< Where those are; the usual folder if empty.

  ModelOptions model{};
};

using Value = std::variant<bool, std::int64_t, double, std::string>;

struct Winner {
  std::string family{};
  std::map<std::string, Value> params{};
  double time_us = 0;                            ///< The median of the race.
  double spread_us = 0;                          ///< Its interquartile range.
  std::map<std::string, double> metrics{};       ///< Those that were measured.
  std::map<std::string, std::string> missing{};  ///< The other metrics, each with the reason.
};

struct Baseline {
  std::string name{};
  std::string label{};  ///< The algorithm or the parameters.
  double time_us = 0;
  double spread_us = 0;
  bool ties_with_best = false;
};

struct TunedProblem {
  std::string name{};
  std::optional<Winner> best{};
  std::string error{};                           ///< Why there is no winner.
  std::vector<Baseline> baselines{};             ///< The fastest first.
  std::map<std::string, std::int64_t> trials{};  ///< A count for each status, such as "ok" or "wrong".
  std::vector<std::string> notes{};
};

/// A network at one batch size.
struct TunedNetwork {
  struct Step {
    std::string layer{}, output{}, family{};
    double time_us = 0;  ///< What it adds to the time of the steps before it.
    std::optional<double> floor_us{};
  };

  std::string name{};
  std::int64_t batch = 0;
  double time_us = 0;
  std::optional<double> floor_us{};
  std::int64_t launches = 0;
  double error = 0;  ///< Relative to the unfused network on the reference kernels.
  std::vector<Step> steps{};
};

struct TuneResult {
  std::string device{};
  bool replayed = false;
  bool interrupted = false;
  double seconds = 0;
  std::vector<TunedProblem> problems{};  ///< Those that were finished, in the config's order.
  std::string json{};                    ///< What `tilesmith tune --json` prints.
  std::vector<TunedNetwork> networks{};  ///< Those of `problems` that are networks and have a winner.
};

/// Tunes the problems of `config`, which may be an ONNX model, and fills the folder `out`, where the same
/// call resumes. A problem without a winner is a result, not an exception.
TILESMITH_API TuneResult tune(const std::filesystem::path& config, const std::filesystem::path& out,
                              const TuneOptions& options = {});

// ---- Checking

struct CheckOptions {
  std::string arch = "sm_90a";
  std::size_t compile = 0;  ///< Candidates of each family.

  // As in TuneOptions.
  std::vector<std::string> only{};
  std::vector<std::filesystem::path> plugin_dirs{};
  std::filesystem::path cache_dir{};
  std::size_t jobs = 0;
  std::stop_token stop{};
  ModelOptions model{};
};

struct CheckedProblem {
  std::string name{};
  double candidates = 0;  ///< That meet the constraints. It is an estimate if there are too many to list.
  std::int64_t compiled = 0;
  std::int64_t compile_failed = 0;
  std::vector<std::string> errors{};  ///< One for the reference or a family that does not compile.
};

struct CheckedNetwork {
  std::string name{};
  std::size_t steps = 0;  ///< Without the fused ones.
};

struct CheckResult {
  bool passed = false;       ///< It finished, and no problem has errors.
  bool interrupted = false;  ///< There are no problems then.
  std::vector<CheckedProblem> problems{};
  std::string json{};  ///< What `tilesmith check --json` prints.
  std::vector<CheckedNetwork> networks{};
};

/// Validates `config`, counts its spaces, and compiles some candidates. Needs no GPU.
TILESMITH_API CheckResult check(const std::filesystem::path& config, const CheckOptions& options = {});

// ---- Exporting

struct ExportOptions {
  std::string name{};  ///< Of the library, and the prefix of its functions; that of the folder if empty.

  // As in TuneOptions.
  std::vector<std::string> only{};
  std::filesystem::path cache_dir{};
  std::size_t jobs = 0;
};

struct ExportResult {
  std::string name{};
  bool verified = false;  ///< Every winner was checked against a reference or expected files.
  std::vector<std::string> notes{};
  std::string json{};  ///< What `tilesmith export --json` prints.
};

/// Writes the winners of the run in the folder `run` as a library, into the folder `out`. Needs no GPU.
TILESMITH_API ExportResult export_library(const std::filesystem::path& run, const std::filesystem::path& out,
                                          const ExportOptions& options = {});

// ---- Calling the winners

using Stream = CUstream_st*;  ///< A cudaStream_t or a CUstream.

/// A buffer in device memory, or a `runtime` scalar.
using Argument = std::variant<const void*, void*, std::int64_t, double>;

/// The dynamic sizes of a layer or a network that has two.
struct Sizes {
  std::int64_t n, length;
};

/// Which kind of kernel a call gets. `fallback` is an export's DEFAULT.
enum class Match { none, exact, near, fallback };

/// A layer's kernels and weights on one GPU. It behaves as the handle of an export does: see docs/export.md.
/// Copies share the handle, and the last one waits for the GPU as it goes. `n` is the dynamic size, or
/// else 1.
class TILESMITH_API Layer {
 public:
  /// The bytes of device memory that `run` needs at any size up to `n`.
  std::size_t workspace_size(std::int64_t n) const;
  Match match(std::int64_t n, std::size_t alignment = 256) const;

  /// Enqueues the layer. `arguments` are in the order of its `args`, without the weights. It never compiles,
  /// allocates or waits. If it throws an InputError, nothing was launched.
  void run(std::int64_t n, std::span<const Argument> arguments, void* workspace, Stream stream) const;
  void run(std::int64_t n, std::initializer_list<Argument> arguments, void* workspace, Stream stream) const {
    run(n, std::span(arguments.begin(), arguments.size()), workspace, stream);
  }

  // The same for a layer with two dynamic sizes.
  std::size_t workspace_size(Sizes sizes) const;
  Match match(Sizes sizes, std::size_t alignment = 256) const;
  void run(Sizes sizes, std::span<const Argument> arguments, void* workspace, Stream stream) const;
  void run(Sizes sizes, std::initializer_list<Argument> arguments, void* workspace, Stream stream) const {
    run(sizes, std::span(arguments.begin(), arguments.size()), workspace, stream);
  }

 private:
  friend class TILESMITH_API Run;
  struct State;
  explicit Layer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// An input or an output of a network.
struct Tensor {
  std::string name{};
  std::string type{};                 ///< Such as "f16".
  std::vector<std::int64_t> shape{};  ///< Of one item.
  std::size_t item_bytes = 0;
  bool is_per_token =
      false;  ///< Its first axis is the length. The two fields above are then for a length of 1.
};

/// A network's kernels and weights on one GPU. Like a Layer, it behaves as the handle of an export does.
class TILESMITH_API Network {
 public:
  std::vector<Tensor> inputs() const;
  std::vector<Tensor> outputs() const;

  /// The bytes of device memory that `run` needs at any batch up to this one.
  std::size_t workspace_size(std::int64_t batch) const;

  /// Enqueues the network. `buffers` are its inputs and then its outputs. It never compiles, allocates or
  /// waits. If it throws an InputError, nothing was launched.
  void run(std::int64_t batch, std::span<const Argument> buffers, void* workspace, Stream stream) const;
  void run(std::int64_t batch, std::initializer_list<Argument> buffers, void* workspace,
           Stream stream) const {
    run(batch, std::span(buffers.begin(), buffers.size()), workspace, stream);
  }

  // The same for a network with a length, which may be from 1 to `max_length`.
  std::int64_t max_length() const;
  std::size_t workspace_size(Sizes sizes) const;
  void run(Sizes sizes, std::span<const Argument> buffers, void* workspace, Stream stream) const;
  void run(Sizes sizes, std::initializer_list<Argument> buffers, void* workspace, Stream stream) const {
    run(sizes, std::span(buffers.begin(), buffers.size()), workspace, stream);
  }

 private:
  friend class TILESMITH_API Run;
  struct State;
  explicit Network(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

struct LoadOptions {
  // As in TuneOptions.
  std::vector<std::string> only{};
  std::filesystem::path cache_dir{};
  std::size_t jobs = 0;
};

class TILESMITH_API Run;

/// Reads the winners of the run in the folder `run`. Needs no GPU.
TILESMITH_API Run load(const std::filesystem::path& run, const LoadOptions& options = {});

/// The winners of a run, in host memory.
class TILESMITH_API Run {
 public:
  /// The names of its layers and kernels. Those that only networks run are there if `only` names them.
  std::vector<std::string> layers() const;
  std::vector<std::string> networks() const;
  bool verified() const;  ///< As in ExportResult.
  std::vector<std::string> notes() const;

  /// Loads a layer on the current GPU. It copies the weights from device or host memory, packs them, and
  /// waits for `stream`. The layer may outlive the run.
  Layer layer(const std::string& name, const std::vector<const void*>& weights = {},
              Stream stream = nullptr) const;

  /// The same for a network. It reads the safetensors file `weights`, or else the run's copy of the tuned
  /// one.
  Network network(const std::string& name, const std::filesystem::path& weights = {},
                  Stream stream = nullptr) const;

 private:
  friend Run load(const std::filesystem::path& run, const LoadOptions& options);
  struct State;
  explicit Run(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tilesmith::api
