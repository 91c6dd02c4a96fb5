#include "search/gpu/network/references.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/config/layer.hpp"
#include "search/gpu/build.hpp"

namespace tilesmith {
namespace {

/// The significant bits at which rounding errs by up to this share of a value.
int bits_for(double share) {
  return std::clamp(static_cast<int>(std::floor(-std::log2(share))), 2, 53);
}

// The references sum in f64, so rounding to a tensor's type shows nothing of what a right kernel loses in f32
// or tf32. Their results are rounded as far as that, too.
void allow_for_arithmetic(LayerReference& reference, const Problem& problem, const Workload& workload,
                          bool has_f32_form) {
  constexpr double kSumNoise = 4, kLeastTerms = 16, kFp8SumNoise = 0x1p-11;
  constexpr int kTf32Bits = 11;
  const Description& family = problem.families.front();
  const double terms =
      std::max(family.sum_length.number(family.variables(family.first_values())), kLeastTerms);
  const DataType summed_in = family.precision == "f64" ? DataType::f64 : DataType::f32;
  double noise = kSumNoise * unit_roundoff(summed_in) * std::sqrt(terms);
  if (family.precision == "e4m3") noise = kFp8SumNoise;
  if (contains(problem.families, "tf32", &Description::precision)) reference.operand_bits = kTf32Bits;
  for (const Buffer& buffer : workload.buffers) {
    // Both passes then round to this type alike, which would hide that error.
    if (!has_f32_form && is_small_float(buffer.type)) noise = std::max(noise, 2 * unit_roundoff(buffer.type));
    if (problem.layer || !is_output(buffer.role)) continue;
    // A user's own tolerance speaks for the kernel's arithmetic.
    const Tolerance& tolerance = workload.tolerances.at(buffer.name);
    if (family.rtol) noise = std::max(noise, tolerance.rtol / 2);
    reference.result_step = std::max(reference.result_step, tolerance.atol);
  }
  reference.result_bits = bits_for(noise);
}

}  // namespace

NetworkReferences::NetworkReferences(const Problem& problem, Rig& rig)
    : problem_(problem),
      rig_(rig),
      tensor_kernels_(rig.pool().submit(tensor_program(rig.info().target))),
      wide_(std::async(std::launch::async, [this] { return describe_in_f32(); })) {}

std::map<std::string, NetworkReferences::Wide> NetworkReferences::describe_in_f32() const {
  static std::mutex plugins;  // They take calls from one thread at a time.
  const std::lock_guard lock(plugins);
  const NetworkProblem& network = *problem_.network;
  LayerReader reader(rig_.info());
  std::map<std::string, Wide> made;
  for (const Problem& part : problem_.parts) {
    throw_if_interrupted();
    if (find_in(network.steps, part.name, &NetworkStep::problem)->is_fused()) continue;
    const std::optional<Description> family = reader.read_in_f32(part);
    if (!family) continue;
    const std::vector<Value> variables = family->variables(family->reference_values(family->first_values()));
    made[part.name] = {family->reference.plan(variables),
                       rig_.pool().submit(family->reference.program(variables, rig_.info().target))};
  }
  return made;
}

void NetworkReferences::add_to(NetworkWorkload& workload, const std::vector<ProblemResult>& results,
                               const Store& store) const {
  const NetworkProblem& network = *problem_.network;
  const auto add = [&workload](LayerReference reference) {
    workload.references.push_back(std::move(reference));
    return workload.references.size() - 1;
  };
  std::map<std::string, std::pair<std::size_t, std::size_t>> places;
  for (const NetworkStep& step : std::span(network.steps).first(network.unfused_steps())) {
    const auto [known, is_new] = places.try_emplace(step.problem);
    auto& [exact, rounded] = known->second;
    if (is_new) {
      const ProblemResult& result = *find_in(results, step.problem, &ProblemResult::name);
      // A kernel that was checked against files has no reference, so its winner stands in.
      const Placing& winner = result.finalists.front();
      LayerReference own =
          result.reference_binary.empty()
              ? LayerReference{*winner.plan, store.binary(winner.binary)}
              : LayerReference{result.workload->reference, store.binary(result.reference_binary)};
      const auto wide = wide_.get().find(step.problem);
      const bool has_f32_form = wide != wide_.get().end() && wide->second.compiled.get().binary;
      allow_for_arithmetic(own, *find_in(problem_.parts, step.problem, &Problem::name), *result.workload,
                           has_f32_form);
      exact = rounded = add(std::move(own));
      if (has_f32_form) {
        const Binary& binary = *wide->second.compiled.get().binary;
        check_arguments(wide->second.plan, binary);
        exact = add({wide->second.plan, binary});
      }
    }
    workload.steps.push_back({step.name, exact, rounded, step.inputs, step.outputs, step.weights});
  }
  workload.tensor_kernels = binary_of(tensor_kernels_.get());
}

}  // namespace tilesmith
