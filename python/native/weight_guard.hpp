#pragma once

#include <span>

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

  /// Enqueues a check of all their bytes, or of the next slice of each piece. If it finds a change, it fills
  /// the `outputs` with NaN.
  void check(bool reads_all, std::span<const runtime::Extent> outputs, runtime::Stream stream) const;

  /// Whether a check has found a change.
  bool has_fired() const { return *static_cast<volatile int*>(alarm_.get()) != 0; }

 private:
  void launch(guard::Task task, guard::Outputs outputs, runtime::Stream stream) const;

  bool can_overlap_;
  runtime::Owned<CUmod_st*> module_;
  CUfunc_st* function_ = nullptr;
  runtime::Owned<void*> alarm_;  ///< In host memory that the GPU can write.
  runtime::Owned<runtime::Address> pieces_;
  unsigned count_ = 0;
};

}  // namespace tilesmith::python
