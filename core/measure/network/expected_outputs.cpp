#include "core/measure/network/expected_outputs.hpp"

#include <fmt/format.h>

#include <cmath>
#include <deque>

#include "core/measure/verify/loaded_plan.hpp"

namespace tilesmith {
namespace {

/// A network's error may be this many times that of the unfused one.
constexpr double kErrorFactor = 2;

/// As a share of the RMS of the exact values, unless they are all 0. NaN if some element is not comparable.
double rms_error(const inspector::ErrorSums& sums) {
  if (sums.other_mismatches > 0) return NAN;
  return std::sqrt(sums.squared_errors /
                   (sums.squares > 0 ? sums.squares : static_cast<double>(sums.finite)));
}

// The unfused network may be exact by luck, where another right one rounds its output.
double allowed_error(DataType type, const inspector::ErrorSums& unfused) {
  return kErrorFactor * std::max(rms_error(unfused), unit_roundoff(type) / 2);
}

/// One pass through the unfused steps. It keeps each tensor only for as long as it is needed.
class ReferencePass {
 public:
  ReferencePass(const Context& context, const TensorKernels& kernels, const NetworkWorkload& workload,
                const std::vector<DrawnTensor>& inputs, const std::vector<DrawnTensor>& weights)
      : context_(context), kernels_(kernels), workload_(workload), inputs_(inputs), weights_(weights) {
    for (std::size_t step = 0; step < workload.steps.size(); ++step) {
      for (const auto& [buffer, tensor] : workload.steps[step].inputs) last_readers_[tensor] = step;
    }
  }

  /// Gives the network's outputs.
  std::map<std::size_t, DrawnTensor> run(bool rounds) {
    for (std::size_t step = 0; step < workload_.steps.size(); ++step) advance(step, rounds);
    forget_before(workload_.steps.size());
    return std::exchange(values_, {});
  }

  /// Runs the next step, and gives the tensors that are then alive.
  const std::map<std::size_t, DrawnTensor>& advance(std::size_t step, bool rounds) try {
    forget_before(step);
    run_step(workload_.steps[step], rounds);
    return values_;
  } catch (const Error& error) {
    throw Error(fmt::format("the reference of '{}': {}", workload_.steps[step].name, error.what()));
  }

 private:
  void forget_before(std::size_t step) {
    std::erase_if(values_, [&](const auto& value) {
      return !is_output(workload_.tensors[value.first].role) && last_readers_[value.first] < step;
    });
  }

  /// Null if the step gives this buffer no contents.
  const DrawnTensor* source_of(const ReferenceStep& step, const std::string& buffer) const {
    if (step.weights.contains(buffer)) return &weights_.at(step.weights.at(buffer));
    if (!step.inputs.contains(buffer)) return nullptr;
    const std::size_t tensor = step.inputs.at(buffer);
    return values_.contains(tensor) ? &values_.at(tensor) : &inputs_.at(tensor);  // State may be in both.
  }

  void run_step(const ReferenceStep& step, bool rounds) {
    const std::size_t place = rounds ? step.rounded : step.exact;
    const LayerReference& reference = workload_.references.at(place);
    LoadedPlan& plan = plans_.try_emplace(place, reference.plan, reference.binary).first->second;
    const std::int64_t draws = inputs_.front().draws;
    const inspector::Coarsening operands{rounds ? reference.operand_bits : inspector::Coarsening().bits};

    std::deque<DrawnTensor> own;
    std::map<std::string, const DrawnTensor*> buffers;
    for (const Buffer& buffer : reference.plan.buffers) {
      const DrawnTensor* tensor = source_of(step, buffer.name);
      if (tensor == nullptr) {
        tensor = &own.emplace_back(buffer.type, buffer.count(), is_scratch(buffer.role) ? 1 : draws);
      } else if (buffer.role == Role::inout || tensor->type != buffer.type ||
                 operands.bits < inspector::Coarsening().bits) {
        tensor = &own.emplace_back(kernels_.convert(*tensor, buffer.type, operands));
      }
      buffers[buffer.name] = tensor;
    }
    for (std::int64_t draw = 0; draw < draws; ++draw) {
      BufferSet set;
      for (const auto& [name, tensor] : buffers) set.emplace_back(name, tensor->address(draw));
      if (draw == 0) plan.prepare(set, context_.stream());
      plan.enqueue(set, context_.stream());
    }
    for (const auto& [buffer, tensor] : step.outputs) {
      const DrawnTensor& result = *buffers.at(buffer);
      values_.emplace(tensor, rounds ? kernels_.convert(result, workload_.tensors[tensor].type,
                                                        {reference.result_bits, reference.result_step})
                                     : kernels_.convert(result, result.type));
    }
    context_.synchronize();
  }

  const Context& context_;
  const TensorKernels& kernels_;
  const NetworkWorkload& workload_;
  const std::vector<DrawnTensor>&inputs_, &weights_;
  std::map<std::size_t, std::size_t> last_readers_;
  std::map<std::size_t, LoadedPlan> plans_;
  std::map<std::size_t, DrawnTensor> values_;
};

}  // namespace

ExpectedOutputs::ExpectedOutputs(const Context& context, const NetworkWorkload& workload,
                                 const std::vector<DrawnTensor>& inputs,
                                 const std::vector<DrawnTensor>& weights)
    : kernels_(context, workload.tensor_kernels) {
  ReferencePass pass(context, kernels_, workload, inputs, weights);
  const std::map<std::size_t, DrawnTensor> rounded = pass.run(/*rounds=*/true);
  for (auto& [tensor, exact] : pass.run(/*rounds=*/false)) {
    const Buffer& item = workload.tensors[tensor];
    inspector::ErrorSums sums{};
    for (std::int64_t draw = 0; draw < exact.draws; ++draw)
      kernels_.add_errors(item.type, rounded.at(tensor).address(draw), exact, draw, sums);
    if (sums.finite == 0)
      throw Error(fmt::format(
          "on random inputs, no element of '{}' is finite, even in f32; check the weights", item.name));
    if (!std::isfinite(rms_error(sums)))
      throw Error(fmt::format(
          "on random inputs, the unfused network overflows its types on the way to '{}'; use bf16 or f32",
          item.name));
    const double allowed = allowed_error(item.type, sums);
    // A call changes few rows of a cache. Its layer's own verification compares each element.
    const bool is_state = item.role == Role::inout && !workload.has_cache;
    inspector::ErrorSums unchanged{};
    for (std::int64_t draw = 0; draw < exact.draws && is_state; ++draw)
      kernels_.add_errors(item.type, inputs.at(tensor).address(draw), exact, draw, unchanged);
    if (is_state && rms_error(unchanged) <= allowed)
      throw Error(
          fmt::format("on random inputs, the update of '{}' is lost in rounding, so it cannot be verified; "
                      "keep it in a wider "
                      "type, or make its rate an input",
                      item.name));
    outputs_.emplace(tensor, Output{item, std::move(exact), allowed});
  }
}

void ExpectedOutputs::add_errors(const std::vector<std::uint64_t>& ports, std::int64_t draw,
                                 Errors& errors) const {
  for (const auto& [tensor, output] : outputs_)
    kernels_.add_errors(output.item.type, ports[tensor], output.exact, draw, errors[tensor]);
}

NetworkVerdict ExpectedOutputs::judge(const Errors& errors) const {
  NetworkVerdict worst;
  for (const auto& [tensor, output] : outputs_) {
    const double error = rms_error(errors.at(tensor));
    if (!std::isfinite(error))
      throw CandidateFault(Status::wrong,
                           fmt::format("'{}' has elements that are unwritten, NaN or infinite, unlike in the "
                                       "unfused network",
                                       output.item.name));
    if (error > output.allowed_error)
      throw CandidateFault(Status::wrong,
                           fmt::format("'{}' has an error of {:.3g} against the unfused network in f32, and "
                                       "its types allow {:.3g}",
                                       output.item.name, error, output.allowed_error));
    if (error * worst.allowed_error >= worst.error * output.allowed_error &&
        (output.allowed_error > 0 || worst.allowed_error == 0))
      worst = {error, output.allowed_error};
  }
  return worst;
}

std::string first_wrong_step(const Context& context, const NetworkWorkload& workload,
                             const std::vector<DrawnTensor>& inputs, const std::vector<DrawnTensor>& weights,
                             const std::function<void(std::size_t step)>& run_step,
                             const std::function<CUdeviceptr(std::size_t tensor)>& address_of) {
  const TensorKernels kernels(context, workload.tensor_kernels);
  ReferencePass exact_pass(context, kernels, workload, inputs, weights);
  ReferencePass rounded_pass(context, kernels, workload, inputs, weights);
  for (std::size_t step = 0; step < workload.steps.size(); ++step) {
    const auto& exact = exact_pass.advance(step, /*rounds=*/false);
    const auto& rounded = rounded_pass.advance(step, /*rounds=*/true);
    run_step(step);
    for (const auto& [buffer, tensor] : workload.steps[step].outputs) {
      const Buffer& item = workload.tensors[tensor];
      inspector::ErrorSums ours{}, unfused{};
      kernels.add_errors(item.type, address_of(tensor), exact.at(tensor), 0, ours);
      kernels.add_errors(item.type, rounded.at(tensor).address(0), exact.at(tensor), 0, unfused);
      if (rms_error(ours) <= allowed_error(item.type, unfused)) continue;
      return fmt::format(
          "the first step to go wrong writes '{}', with an error of {:.3g} where {:.3g} is allowed",
          item.name, rms_error(ours), allowed_error(item.type, unfused));
    }
  }
  return {};
}

}  // namespace tilesmith
