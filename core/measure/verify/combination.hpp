#pragma once

#include "core/kernel/plan.hpp"

namespace tilesmith {

struct Combined {
  std::string bytes;  ///< Of `Buffer::combined`.
  double scale = 0;   ///< For sums, the RMS that parts of these sizes and of random signs would give.
};

/// `bytes` are those of `parts`, which has a `combination`, after a run on these `inputs`. Throws a
/// CandidateFault if a part is unwritten.
Combined combine(const Buffer& parts, const std::string& bytes, const InputSet& inputs);

}  // namespace tilesmith
