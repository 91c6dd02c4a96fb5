#include "search/gpu/network/network_bundle.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/lists.hpp"
#include "core/base/safetensors_writer.hpp"
#include "core/config/arena.hpp"
#include "core/config/network_state.hpp"
#include "core/runtime/archive.hpp"

namespace tilesmith {
namespace {

class NetworkGatherer {
 public:
  NetworkGatherer(const NetworkProblem& network, const std::vector<ProblemResult>& results,
                  const Store& store)
      : results_(results), store_(store), made_{outline_network(network)} {}

  void add_batch(const ProblemResult& result) {
    const NetworkProblem& network = *result.network;
    std::vector<runtime::NetworkInfo::Schedule::Entry> entries;
    for (const StepResult& settled : result.timeline->steps) {
      const NetworkStep& step = network.steps.at(settled.step);
      const std::shared_ptr<const TunedProblem> problem = problem_named(step.problem);
      const std::size_t layer = layer_of(step, *problem);
      const auto identity = [](const Placing& placing) { return placing.candidate->identity(); };
      const Placing* placing = find_in(problem->result.finalists, settled.kernel.identity(), identity);
      if (placing == nullptr) fail_for_lack_of(step.problem);
      add_once(add_kernel(layer, {problem, *placing}).tuned_sizes, tuned_size_of(problem->families.front()));
      largest_[layer] = problem;

      entries.push_back({step_of(network, settled.step, layer), settled.overlaps, settled.prefetched});
      lacks_fallback_ = lacks_fallback_ || (step.is_fused() && !problem->result.fallback);
      made_.info.prefetches = made_.info.prefetches || settled.prefetched > 0;
    }
    made_.info.schedules.push_back(
        make_schedule(network, transformed(result.timeline->steps, &StepResult::step), std::move(entries)));
  }

  /// On another GPU, a fused step without a fallback is far slower than the steps that it replaces.
  void add_unfused(const NetworkProblem& network) {
    if (!lacks_fallback_) return;
    const std::vector<std::size_t> order = network.running_order({});
    std::vector<runtime::NetworkInfo::Schedule::Entry> entries;
    for (const std::size_t place : order) {
      const std::shared_ptr<const TunedProblem> problem = problem_named(network.steps[place].problem);
      const std::size_t layer = layer_of(network.steps[place], *problem);
      if (largest_.try_emplace(layer, problem).second && !problem->result.portable) {
        add_once(add_kernel(layer, {problem, problem->result.finalists.at(0)}).tuned_sizes,
                 tuned_size_of(problem->families.front()));
      }
      entries.push_back({step_of(network, place, layer), /*may_overlap=*/false});
    }
    made_.info.unfused.push_back(make_schedule(network, order, std::move(entries)));
  }

  NetworkBundle finish() && {
    for (const auto& [layer, problem] : largest_) {
      const ProblemResult& result = problem->result;
      if (result.fallback)
        add_kernel(layer, {.problem = problem, .placing = *result.fallback, .is_fallback = true});
      if (result.portable)
        add_kernel(layer, {.problem = problem, .placing = *result.portable, .is_portable = true});
    }
    return std::move(made_);
  }

 private:
  [[noreturn]] static void fail_for_lack_of(const std::string& problem) {
    throw InputError(
        fmt::format("trials.db lacks the kernel of '{}' that its network runs; tune again", problem));
  }

  std::shared_ptr<const TunedProblem> problem_named(const std::string& name) {
    std::shared_ptr<const TunedProblem>& known = problems_[name];
    if (known) return known;
    const ProblemResult* result = find_in(results_, name, &ProblemResult::name);
    if (result == nullptr) fail_for_lack_of(name);
    return known = std::make_shared<const TunedProblem>(TunedProblem{*result, store_.descriptions(*result)});
  }

  // Steps that run one layer at different sizes get separate layers, since each size has its own choice.
  std::size_t layer_of(const NetworkStep& step, const TunedProblem& problem) {
    const auto [known, is_new] =
        layers_.try_emplace({step.layer, step.size, step.is_per_token}, made_.info.layers.size());
    if (is_new) {
      made_.info.layers.push_back(describe_layer(problem.families.front()));
      made_.layer_names.push_back(step.layer);
      made_.kernels.emplace_back();
    }
    return known->second;
  }

  std::size_t step_of(const NetworkProblem& network, std::size_t place, std::size_t layer) {
    const auto [known, is_new] = steps_.try_emplace(place, made_.info.steps.size());
    if (is_new) add_step(made_.info, layer, network.steps[place]);
    return known->second;
  }

  /// A kernel that several batch sizes have chosen is there once.
  runtime::Kernel& add_kernel(std::size_t place, const NetworkKernel& kernel) {
    runtime::LayerInfo& layer = made_.info.layers[place];
    const Binary binary = store_.binary(kernel.placing.binary);
    const runtime::Kernel lowered =
        lower_winner(layer, kernel.family(), kernel.placing, !kernel.problem->result.plugin.empty(), binary);
    const auto [known, is_new] =
        kernels_.try_emplace({place, kernel.placing.binary + runtime::encode(lowered)}, layer.kernels.size());
    if (is_new) {
      add_stored_kernel(layer, *kernel.problem, kernel.placing, binary);
      made_.kernels[place].push_back(kernel);
    }
    made_.kernels[place][known->second].is_portable |= kernel.is_portable;
    made_.kernels[place][known->second].is_fallback |= kernel.is_fallback;
    return layer.kernels[known->second];
  }

  const std::vector<ProblemResult>& results_;
  const Store& store_;
  NetworkBundle made_;
  bool lacks_fallback_ = false;  ///< Some fused step that runs has none.
  std::map<std::string, std::shared_ptr<const TunedProblem>> problems_;
  std::map<std::size_t, std::shared_ptr<const TunedProblem>> largest_;  ///< By layer.
  // Places in the bundle.
  std::map<std::tuple<std::string, std::int64_t, bool>, std::size_t> layers_;
  std::map<std::pair<std::size_t, std::string>, std::size_t> kernels_;
  std::map<std::size_t, std::size_t> steps_;
};

}  // namespace

bool NetworkBundle::bits_vary() const {
  const auto varies = [](const NetworkKernel& kernel) { return !kernel.family().deterministic; };
  return std::ranges::any_of(kernels, [&](const auto& layer) { return std::ranges::any_of(layer, varies); });
}

runtime::NetworkInfo outline_network(const NetworkProblem& network) {
  runtime::NetworkInfo info{
      .unused = network.unused, .has_state = has_state(network), .max_length = network.max_length};
  for (const Buffer& port : network.ports()) {
    const std::size_t place = info.ports.size();
    info.ports.push_back(
        {network.unit_bytes(place), is_output(port.role), network.per_token.contains(place)});
  }
  for (const Buffer& stored : network.weights)
    info.stored.push_back(
        {stored.name, safetensors_type(stored.type), stored.shape, network.file.has_value()});
  return info;
}

void add_step(runtime::NetworkInfo& info, std::size_t layer, const NetworkStep& step) {
  runtime::NetworkInfo::Step made{layer, step.size, step.is_per_token};
  for (const runtime::Operand& weights : info.layers[layer].weights)
    made.weights.push_back(step.weights.at(weights.name));
  for (const runtime::Operand& operand : info.layers[layer].inputs)
    made.tensors.push_back((operand.is_written ? step.outputs : step.inputs).at(operand.name));
  info.steps.push_back(std::move(made));
}

runtime::NetworkInfo::Schedule make_schedule(const NetworkProblem& network,
                                             const std::vector<std::size_t>& order,
                                             std::vector<runtime::NetworkInfo::Schedule::Entry> entries) {
  // The tensors of whole items come first, and then those of tokens.
  const Arena items = plan_arena(network, order), tokens = plan_arena(network, order, /*per_token=*/true);
  runtime::NetworkInfo::Schedule made{
      {network.batch, network.length}, std::move(entries), {}, {items.bytes, tokens.bytes}};
  for (std::size_t tensor = 0; tensor < network.tensors.size(); ++tensor)
    made.offsets.push_back(
        {network.per_token.contains(tensor) ? items.bytes : items.offsets[tensor], tokens.offsets[tensor]});
  return made;
}

NetworkBundle network_bundle(std::vector<ProblemResult> batches, const std::vector<ProblemResult>& results,
                             const Store& store, bool serves_other_gpus) {
  std::ranges::sort(batches, {}, [](const ProblemResult& result) {
    return std::pair(result.network->batch, result.network->length);
  });
  NetworkGatherer gatherer(*batches.front().network, results, store);
  for (const ProblemResult& result : batches) gatherer.add_batch(result);
  if (serves_other_gpus) gatherer.add_unfused(*batches.back().network);
  return std::move(gatherer).finish();
}

}  // namespace tilesmith
