#pragma once

#include <map>

#include "core/compile/program.hpp"
#include "core/description/plan.hpp"
#include "core/device/handles.hpp"

namespace tilesmith {

/// Where buffers are, by their names.
using BufferSet = std::vector<std::pair<std::string, CUdeviceptr>>;

/// A plan's kernels on the GPU. The buffers are the caller's, scratch included.
class LoadedPlan {
 public:
  /// The host has checked that the plan's arguments fit the kernels.
  LoadedPlan(Plan plan, const Binary& binary);

  const Plan& plan() const { return plan_; }

  /// Fills the `__constant__` variables, and packs the weights.
  void prepare(const BufferSet& buffers, CUstream stream) const;
  void enqueue(const BufferSet& buffers, CUstream stream) const;

 private:
  void find_constant(const Buffer& buffer, const Binary& binary);
  void launch(const Launch& step, const BufferSet& buffers, CUstream stream) const;

  Plan plan_;
  Module module_;
  std::map<std::string, CUfunction> functions_;
  BufferSet constants_;
};

}  // namespace tilesmith
