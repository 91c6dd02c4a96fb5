#pragma once

#include <functional>
#include <optional>
#include <stop_token>

namespace tilesmith::api {

/// The right to run a job. Jobs take turns, as the interrupt flag, Google Benchmark's registry and the
/// plugins belong to the whole process. While a turn lasts, `stop` interrupts the job.
class Turn {
 public:
  /// Waits for the job before it. Throws Interrupted if `stop` comes first.
  explicit Turn(const std::stop_token& stop);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace tilesmith::api
