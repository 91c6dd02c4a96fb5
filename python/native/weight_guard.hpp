#pragma once

#include <chrono>

#include "core/compile/program.hpp"
#include "core/kernel/terms.hpp"
#include "core/runtime/overlap.hpp"
#include "core/runtime/owned.hpp"
#include "python/native/guard_types.hpp"

namespace tilesmith::python {

/// Tells on the GPU whether tensors still hold what they held. PyTorch does not count every change, and the
/// replay of a graph runs no Python. All members need the context, and may throw a DriverFailure.
class WeightGuard {
 public:
  static Program program(int arch);

  WeightGuard(const Binary& binary, int arch);

  /// Takes their contents as right, and waits for the stream. Checks that a graph has captured follow.
  void watch(const std::vector<runtime::Extent>& weights, runtime::Stream stream);

  /// Enqueues a check of a sample of each tensor, or now and then of all their bytes. If it finds a change,
  /// it fills the `outputs` with NaN.
  void check(const guard::Outputs& outputs, bool is_captured, runtime::Stream stream);

  /// Whether a check has found a change.
  bool has_fired() const { return *static_cast<volatile int*>(alarm_.get()) != 0; }

 private:
  void launch(std::size_t first, std::size_t count, void* alarm, guard::Outputs outputs,
              runtime::Stream stream) const;

  bool can_overlap_;
  runtime::Owned<CUmod_st*> module_;
  CUfunc_st* function_ = nullptr;
  runtime::Owned<void*> alarm_;              ///< In host memory that the GPU can write.
  runtime::Owned<runtime::Address> pieces_;  ///< First the samples, and then those that cover everything.
  std::size_t samples_ = 0, all_ = 0;
  std::chrono::duration<double> whole_interval_{};
  std::chrono::steady_clock::time_point last_whole_;
};

}  // namespace tilesmith::python
