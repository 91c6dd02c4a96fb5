#pragma once

#include "core/gpu/handles.hpp"
#include "core/kernel/lowering.hpp"
#include "core/runtime/call.hpp"

namespace tilesmith {

/// Where buffers are, by their names.
using BufferSet = std::vector<std::pair<std::string, CUdeviceptr>>;

/// A plan's kernels on the GPU, launched by the runtime. The buffers are the caller's, scratch included.
class LoadedPlan {
 public:
  /// The host has checked that the plan's arguments fit the kernels.
  LoadedPlan(Plan plan, const Binary& binary);

  const Plan& plan() const { return plan_; }
  /// The kernels that `enqueue` launches, with those that write tables of pointers.
  std::size_t launch_count() const;

  /// Fills the `__constant__` variables, and packs the weights.
  void prepare(const BufferSet& buffers, CUstream stream);
  void enqueue(const BufferSet& buffers, CUstream stream,
               const std::function<void()>& before_overlap = nullptr);

  /// From now on, these scalars have other values than in the plan.
  void pass_scalars(std::map<std::string, double> values) { scalars_ = std::move(values); }

 private:
  std::vector<std::uint64_t> inputs_from(const BufferSet& buffers) const;

  Plan plan_;
  std::vector<LaunchArgument> inputs_;  ///< The buffers and the scalars, as the runtime numbers them.
  runtime::Kernel kernel_;
  std::optional<runtime::Module> module_;
  std::optional<runtime::Call> prepare_, run_;
  DeviceMemory prepare_tables_, run_tables_;
  std::map<std::string, double> scalars_;
};

}  // namespace tilesmith
