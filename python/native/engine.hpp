#pragma once

#include "python/native/launcher.hpp"
#include "python/native/weight_guard.hpp"

namespace tilesmith::python {

/// A tuned network without its weights.
struct Blueprint {
  runtime::NetworkInfo network;
  Binary guard;
  int arch = 0;
};

/// A network whose packed weights stand for some of PyTorch's tensors. Threads can share it. Its members may
/// throw a DriverFailure.
class Engine {
 public:
  /// What `run` gives in place of a Status if those tensors have changed.
  enum Change {
    in_time = -1,   ///< This call must be repeated.
    too_late = -2,  ///< That too, and an earlier call or replay gave NaN.
  };

  /// Which checks read every byte of the tensors. The others read a slice of each piece.
  struct WholeChecks {
    bool in_calls, in_replays;
  };

  Engine(std::shared_ptr<const Blueprint> blueprint, WholeChecks whole_checks)
      : blueprint_(std::move(blueprint)), whole_checks_(whole_checks) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Packs the weights in `file`, which were made from the `tensors`. The first call settles the GPU.
  runtime::Status load(const char* file, const std::vector<runtime::Extent>& tensors, runtime::Stream stream);

  std::size_t workspace_size(std::int64_t batch) const { return network_.workspace_size(batch); }

  /// `call` is as for Launcher. Gives a Status or a Change.
  int run(const std::uint64_t* call, runtime::Stream stream);

 private:
  struct Loaded;

  void check_after(Launcher::Call call, bool reads_all, runtime::Stream stream) const;

  std::shared_ptr<const Blueprint> blueprint_;
  WholeChecks whole_checks_;
  runtime::Network network_;
  std::shared_ptr<Loaded> loaded_;
  std::int64_t calls_ = 0;
  bool has_changed_unseen_ = false;
  std::mutex mutex_;
};

}  // namespace tilesmith::python
