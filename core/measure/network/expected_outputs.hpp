#pragma once

#include <functional>

#include "core/measure/device.hpp"
#include "core/measure/network/tensor_kernels.hpp"
#include "core/measure/network/workload.hpp"

namespace tilesmith {

/// What the unfused network gives on the reference kernels in f32, and how far from that an output may be.
class ExpectedOutputs {
 public:
  /// Runs the references twice: in f32, and rounded to each tensor's type. Throws an Error if the outputs
  /// leave nothing to check against.
  ExpectedOutputs(const Context& context, const NetworkWorkload& workload,
                  const std::vector<DrawnTensor>& inputs, const std::vector<DrawnTensor>& weights);

  /// For each output, over the draws so far.
  using Errors = std::map<std::size_t, inspector::ErrorSums>;

  /// `ports` has the addresses of a run's inputs and outputs.
  void add_errors(const std::vector<std::uint64_t>& ports, std::int64_t draw, Errors& errors) const;

  /// Throws a CandidateFault unless each output is within its limit.
  NetworkVerdict judge(const Errors& errors) const;

 private:
  struct Output {
    Buffer item;
    DrawnTensor exact;
    double allowed_error = 0;
  };

  TensorKernels kernels_;
  std::map<std::size_t, Output> outputs_;  ///< By tensor.
};

/// Runs the unfused steps beside the references, on the first draw, and says at which the error first passes
/// its limit. Empty if it never does. `run_step` runs one, and `address_of` finds a tensor that it wrote.
std::string first_wrong_step(const Context& context, const NetworkWorkload& workload,
                             const std::vector<DrawnTensor>& inputs, const std::vector<DrawnTensor>& weights,
                             const std::function<void(std::size_t step)>& run_step,
                             const std::function<CUdeviceptr(std::size_t tensor)>& address_of);

}  // namespace tilesmith
