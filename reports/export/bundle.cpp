#include "reports/export/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/config/network_link.hpp"
#include "core/kernel/argument_fit.hpp"
#include "core/runtime/archive.hpp"
#include "reports/export/choice.hpp"
#include "reports/export/code_text.hpp"
#include "reports/export/ptx.hpp"
#include "reports/export/signature.hpp"
#include "search/gpu/network/network_bundle.hpp"
#include "search/gpu/pipeline/schedule.hpp"

namespace tilesmith::exports {
namespace {

/// A replayed candidate was verified nowhere, so it is taken at its word.
Placing as_claimed(const Description& family, Placing placing, bool is_portable) {
  Assignment values;  // In the family's order, which a recording need not have.
  const std::vector<std::string>& names = placing.candidate->names;
  for (const tilesmith::Parameter& param : family.params)
    values.push_back(placing.candidate->values.at(index_in(names, param.name)));
  placing.candidate = make_candidate(family, values);
  placing.serves_other_sizes = true;
  placing.largest_size = INT64_MAX;
  placing.alignment = family.claimed_alignment(values).value_or(is_portable ? 1 : kUsualAlignment);
  return placing;
}

/// A plugin that names a fallback thereby says that its portable kernel is too slow for a misaligned call.
bool pays_to_realign(const ProblemResult& result, const Description& fallback) {
  return !result.plugin.empty() &&
         std::ranges::count(fallback.kernel.args, Role::inout, &ArgumentRule::role) == 0;
}

std::vector<std::string> entries_of(const Plan& plan) {
  return transformed(plan.all_launches(), &Launch::entry);
}

/// The shortest text that reads back as this end of a range.
std::string end_text(DataType type, runtime::Number end) {
  if (end.is_integer()) return std::to_string(end.integer());
  const bool is_single = type == DataType::f32 && std::abs(end.real()) <= FLT_MAX;
  return is_single ? fmt::format("{}", static_cast<float>(end.real())) : fmt::format("{}", end.real());
}

class BundleGatherer {
 public:
  BundleGatherer(const Store& store, const Environment& environment)
      : store_(store), pool_(environment.compile_options()) {}

  Bundle gather(const std::string& name, const std::vector<std::string>& only, bool serves_other_gpus) && {
    bundle_.name = name;
    const std::vector<ProblemResult> results = store_.current_results();
    Choice choice = choose_problems(store_, results, only);
    if (choice.layers.empty() && choice.networks.empty())
      throw InputError("this run has no winner to export or call; finish it with `tilesmith tune`");
    const ProblemResult& any =
        (choice.layers.empty() ? choice.networks : choice.layers).back().problems.back().result;
    bundle_.device = any.device;
    bundle_.replayed = any.replayed;
    bundle_.notes = std::move(choice.notes);

    for (const Choice::Group& group : choice.networks) add_network(group, results, serves_other_gpus);
    for (Choice::Group& group : choice.layers) add_layer(group.name, std::move(group.problems));
    for (const Choice::Group& group : choice.pipelines) {
      for (const TunedProblem& problem : group.problems) add_pipeline(problem.result);
    }
    if (serves_other_gpus) serve_other_gpus();
    for (std::size_t place = 0; place < network_layers_.size(); ++place) {
      bundle_.networks[place].info.layers =
          transformed(network_layers_[place], [](Layer& layer) { return std::move(layer.info); });
    }
    return std::move(bundle_);
  }

 private:
  void add_network(const Choice::Group& group, const std::vector<ProblemResult>& results,
                   bool serves_other_gpus) {
    const std::vector<ProblemResult> batches = transformed(group.problems, &TunedProblem::result);
    Network network = signature_of(*batches.front().network);
    network.name = group.name;
    network.id = identifier_of(group.name);
    network.weights_file = store_.weights_file(batches.front());
    if (network.weights_file && file_digest(*network.weights_file) != batches.front().network->file->digest) {
      throw InputError(
          fmt::format("{}, the run's copy of the weights of '{}', is missing or damaged; put the "
                      "weights file there, or tune again into another folder",
                      network.weights_file->string(), group.name));
    }
    for (const ProblemResult& result : batches) {
      network.tuned[{result.network->batch, result.network->length}] = *result.timeline;
      network.evidence = std::max(network.evidence, result.evidence);
    }
    NetworkBundle made = network_bundle(batches, results, store_, serves_other_gpus);
    std::vector<Layer>& layers = network_layers_.emplace_back(made.kernels.size());
    for (std::size_t place = 0; place < layers.size(); ++place) {
      Layer& layer = layers[place];
      layer.name = made.layer_names[place];
      layer.info = std::move(made.info.layers[place]);
      for (const NetworkKernel& kernel : made.kernels[place]) {
        layer.kernels.push_back(kernel_of(kernel.family(), *kernel.placing.candidate));
        layer.kernels.back().is_portable = kernel.is_portable;
        layer.kernels.back().is_fallback = kernel.is_fallback;
        if (kernel.is_fallback)
          layer.info.realigns = pays_to_realign(kernel.problem->result, kernel.family());
        network.evidence = std::max(network.evidence, kernel.problem->result.evidence);
        bundle_.problems.insert(kernel.problem->result.name);
      }
    }
    network.info = std::move(made.info);
    bundle_.networks.push_back(std::move(network));
    first_networks_.push_back(*batches.front().network);
  }

  void add_layer(const std::string& name, std::vector<TunedProblem> problems) {
    std::ranges::sort(problems, std::less<>(),
                      [](const TunedProblem& problem) { return tuned_size_of(problem.families.front()); });
    Layer layer = signature_of(problems.front().families.front());
    layer.name = name;
    layer.id = identifier_of(name);
    layer.is_from_plugin = !problems.front().result.plugin.empty();
    layer.info = describe_layer(problems.front().families.front());
    for (const TunedProblem& problem : problems) {
      const Placing& winner = problem.result.finalists.front();
      const Description& family = problem.family_of(winner);
      layer.evidence = std::max(layer.evidence, problem.result.evidence);
      layer.is_deterministic = layer.is_deterministic && family.deterministic;
      note_a_loss(problem.result);
      check_reference(problem);
      bundle_.problems.insert(problem.result.name);
      limit_scalars(layer.info, family, varied_scalars(layer, problem.result));
      add_kernel(layer, family, winner, false).times_us[tuned_size_of(family)] = winner.time_us();
    }
    const TunedProblem& largest = problems.back();
    if (const auto fallback = standby_of(largest, &Description::fallback, largest.result.fallback)) {
      add_kernel(layer, largest.family_of(*fallback), *fallback, false).is_fallback = true;
      layer.info.realigns = pays_to_realign(largest.result, largest.family_of(*fallback));
    }
    if (const auto portable = standby_of(largest, &Description::portable, largest.result.portable))
      add_kernel(layer, largest.family_of(*portable), *portable, true).is_portable = true;
    add_code(layer);
    note_limits(layer);
    bundle_.layers.push_back(std::move(layer));
    first_families_.push_back(problems.front().families.front());
  }

  /// A replayed run is taken at its word.
  std::set<std::string> varied_scalars(const Layer& layer, const ProblemResult& result) const {
    if (!bundle_.replayed) return result.varied_scalars;
    std::set<std::string> all;
    for (const Parameter& input : layer.inputs) all.insert(input.name);
    return all;
  }

  void note_limits(Layer& layer) {
    for (std::size_t place = 0; place < layer.inputs.size(); ++place) {
      const runtime::Operand& scalar = layer.info.inputs[place];
      if (!scalar.is_limited) continue;
      Parameter& input = layer.inputs[place];
      const std::string low = end_text(input.type, scalar.low), high = end_text(input.type, scalar.high);
      input.accepted =
          low == high ? low + ", the only value that was checked" : fmt::format("from {} to {}", low, high);
      if (low != high) continue;
      bundle_.notes.push_back(
          fmt::format("{} accepts only {} = {}, as no other value was checked; to accept more, tune with a "
                      "reference that takes it",
                      layer.name, input.name, low));
    }
  }

  void add_code(Layer& layer) const {
    for (std::size_t place = 0; place < layer.kernels.size(); ++place) {
      const Kernel& kernel = layer.kernels[place];
      runtime::Kernel& lowered = layer.info.kernels[place];
      lowered.cubin = image_of(kernel.plan, kernel.binary, bundle_.device.arch);
      for (const auto& [size, time_us] : kernel.times_us) lowered.tuned_sizes.push_back(size);
    }
  }

  Binary compile(const std::string& what, const Program& program) {
    const Compiled compiled = pool_.submit(program).get();
    if (!compiled.binary) throw Error(fmt::format("{} does not compile: {}", what, compiled.errors));
    return *compiled.binary;
  }

  /// Refuses a kernel that needs more than a launch gives it. A `binary` from an older store does not tell,
  /// so its source is compiled again. Gives the one that told.
  Binary surveyed(const std::string& name, const Binary& binary, const Program& program, const Plan& plan) {
    Binary told = binary.is_surveyed ? binary : compile(name, program);
    if (const auto need = unmet_need(plan, told)) throw InputError(name + ": " + *need);
    return told;
  }

  void check_reference(const TunedProblem& problem) {
    const ProblemResult& result = problem.result;
    const Description& family = problem.families.front();
    if (result.reference_binary.empty() || !result.plugin.empty()) return;
    const Binary binary = store_.binary(result.reference_binary);
    if (binary.is_surveyed) return;  // It was checked before it ran.
    const std::vector<Value> variables =
        family.variables(family.reference_values(result.finalists.front().candidate->values));
    surveyed(result.name, binary, family.reference.program(variables, result.device.target),
             family.reference.plan(variables));
  }

  void note_a_loss(const ProblemResult& result) {
    if (result.speedup().value_or(1) >= 1 || result.ties_with_winner(result.baselines.front())) return;
    const Placing &winner = result.finalists.front(), &baseline = result.baselines.front();
    bundle_.notes.push_back(fmt::format("{} is slower than its baseline '{}': {:.2f} us against {:.2f}",
                                        result.name, baseline.name, winner.time_us(), baseline.time_us()));
  }

  void add_pipeline(const ProblemResult& result) {
    const PipelineProblem& problem = *result.pipeline;
    auto pipeline = std::ranges::find(bundle_.pipelines, problem.name, &Pipeline::name);
    Pipeline made{.name = problem.name};
    for (const std::string& name : problem.layers) {
      if (!add_stage(made, name))
        return bundle_.notes.push_back(fmt::format("{} is left out, as its layer {} is", result.name, name));
    }
    if (pipeline == bundle_.pipelines.end()) {
      made.id = identifier_of(made.name);
      if (std::ranges::any_of(made.stages, [this](const Stage& stage) { return has_state(stage); })) {
        bundle_.notes.push_back(
            made.name + " runs one chunk at a time, as one of its layers writes a __device__ variable");
      }
      if (problem.shuffles) made.gather = make_gather(made.id);
      pipeline = bundle_.pipelines.insert(pipeline, std::move(made));
    }
    const Placing& winner = result.finalists.front();
    pipeline->winners.push_back(
        {problem.pinned ? "pinned" : "pageable", *winner.candidate, problem.items, winner.time_us()});
  }

  /// False if the bundle lacks it.
  bool add_stage(Pipeline& pipeline, const std::string& name) const {
    const std::size_t layer = index_in(bundle_.layers, name, &Layer::name);
    const std::size_t network = index_in(bundle_.networks, name, &Network::name);
    const bool is_network = network < bundle_.networks.size();
    if (!is_network && layer == bundle_.layers.size()) return false;
    const Link link = is_network ? link_of(first_networks_[network]) : link_of(first_families_[layer]);
    if (pipeline.stages.empty()) pipeline.x_bytes = link.input.bytes();
    pipeline.stages.push_back(is_network ? Stage{stage_of(link), network, is_network}
                                         : Stage{stage_of(link, bundle_.layers[layer].info), layer});
    return true;
  }

  bool has_state(const Stage& stage) const {
    const auto is_stateful = [](const Layer& layer) { return !layer.info.is_stateless; };
    return stage.is_network ? std::ranges::any_of(network_layers_[stage.place], is_stateful)
                            : is_stateful(bundle_.layers[stage.place]);
  }

  Kernel make_gather(const std::string& pipeline) {
    const std::string what = "the kernel that shuffles";
    return {.candidate = {.family = kGatherEntry},
            .folder = fmt::format("kernels/{}/{}", pipeline, kGatherEntry),
            .program = gather_program(bundle_.device.target),
            .binary = compile(what, gather_program(bundle_.device.target)),
            .ptx = compile(what, gather_program(fmt::format("compute_{}", kOldestArch))),
            .ptx_arch = kOldestArch};
  }

  /// The fallback or the portable kernel. A replayed run has only the one that a family `names`.
  std::optional<Placing> standby_of(const TunedProblem& problem,
                                    std::optional<Assignment> Description::*names,
                                    const std::optional<Placing>& verified) const {
    for (const Description& family : problem.families) {
      if (const auto& values = family.*names; bundle_.replayed && values)
        return placing_of({.candidate = make_candidate(family, *values)});
    }
    return verified;
  }

  Kernel kernel_of(const Description& family, const Candidate& candidate) const {
    const std::vector<Value> variables = family.variables(candidate.values);
    return {.candidate = candidate,
            .program = family.kernel.program(variables, bundle_.device.target),
            .plan = family.kernel.plan(variables)};
  }

  Kernel& add_kernel(Layer& layer, const Description& family, const Placing& stored, bool is_portable) {
    const Placing placing = bundle_.replayed ? as_claimed(family, stored, is_portable) : stored;
    Kernel kernel = kernel_of(family, *placing.candidate);
    kernel.folder = fmt::format("kernels/{}/{}_{}", layer.id, layer.kernels.size(), Namer()(family.name));
    kernel.binary = bundle_.replayed ? compile(layer.name + ": " + kernel.candidate.text(), kernel.program)
                                     : store_.binary(placing.binary);
    const runtime::Kernel lowered =
        lower_winner(layer.info, family, placing, layer.is_from_plugin, kernel.binary);
    for (std::size_t place = 0; place < layer.kernels.size(); ++place) {
      Kernel& known = layer.kernels[place];
      if (runtime::encode(layer.info.kernels[place]) == runtime::encode(lowered) &&
          entries_of(known.plan) == entries_of(kernel.plan) && known.program.key() == kernel.program.key())
        return known;
    }
    for (const Need& need : needs_of(family, placing, layer.is_from_plugin, layer.size, layer.length)) {
      const std::string text = need.text ? *need.text : python_expression(need.condition);
      if (!text.empty()) add_once(kernel.needs, text);
    }
    const Plan& plan = kernel.plan;
    if (const auto misfit = misfit_argument(plan, kernel.binary))
      throw InputError(layer.name + ": " + *misfit);
    if (const auto missing = missing_wait(plan, kernel.binary))
      throw InputError(layer.name + ": " + *missing);
    if (writes_variables(surveyed(layer.name, kernel.binary, kernel.program, plan)))
      layer.info.is_stateless = false;
    layer.info.kernels.push_back(lowered);
    return layer.kernels.emplace_back(std::move(kernel));
  }

  void serve_other_gpus() {
    std::vector<Layer*> all = transformed(bundle_.layers, [](Layer& layer) { return &layer; });
    for (std::vector<Layer>& layers : network_layers_) {
      for (Layer& layer : layers) all.push_back(&layer);
    }
    add_ptx(all, bundle_.device.arch, pool_);

    const auto lacks_ptx = [](const Layer& layer) {
      return std::ranges::none_of(layer.kernels, [](const Kernel& kernel) { return kernel.ptx.has_value(); });
    };
    const auto note = [this](const std::string& what) {
      bundle_.notes.push_back(fmt::format("{} compiles for {} alone, and will not run on other GPUs", what,
                                          bundle_.device.target));
    };
    for (std::size_t place = 0; place < network_layers_.size(); ++place) {
      const Network& network = bundle_.networks[place];
      const runtime::NetworkInfo& info = network.info;
      std::vector<std::size_t> needed = transformed(info.steps, &runtime::NetworkInfo::Step::layer);
      if (!info.unfused.empty())
        needed = transformed(info.unfused.front().entries, [&](auto entry) { return needed[entry.step]; });
      const auto layer_at = [&](std::size_t layer) -> const Layer& { return network_layers_[place][layer]; };
      if (const auto layer = std::ranges::find_if(needed, lacks_ptx, layer_at); layer != needed.end())
        note(fmt::format("{}, because of its layer {},", network.name, layer_at(*layer).name));
    }
    for (const Layer& layer : bundle_.layers) {
      if (lacks_ptx(layer)) note(layer.name);
    }
  }

  const Store& store_;
  CompilePool pool_;
  Bundle bundle_;
  std::vector<Description> first_families_;     ///< For each of its layers.
  std::vector<NetworkProblem> first_networks_;  ///< For each of its networks.
  /// The layers of each network, which lends them their `info` until they have their PTX.
  std::vector<std::vector<Layer>> network_layers_;
};

}  // namespace

std::vector<std::string> Signature::sizes() const {
  std::vector<std::string> all{size, length};
  std::erase(all, "");
  return all;
}

std::string Signature::text_of(runtime::Size tuned, const char* sign) const {
  return fmt::format("{}{}{}", size, sign, tuned.n) +
         (length.empty() ? "" : fmt::format(", {}{}{}", length, sign, tuned.length));
}

runtime::PipelineInfo Pipeline::info(int arch) const {
  // A kind of memory that was not tuned gets the other's winner.
  const auto schedule_for = [this](const std::string& memory) {
    const auto own = std::ranges::find(winners, memory, &Winner::memory);
    return schedule_of((own != winners.end() ? *own : winners.front()).candidate).schedule();
  };
  runtime::PipelineInfo made{static_cast<std::size_t>(x_bytes),
                             {stages.begin(), stages.end()},
                             schedule_for("pinned"),
                             schedule_for("pageable")};
  if (!gather) return made;
  made.for_pageable.threads = std::max(made.for_pageable.threads, 1);
  made.gather = {gather_image(gather->binary, arch), gather_image(*gather->ptx, gather->ptx_arch)};
  return made;
}

Bundle gather_bundle(const Store& store, const std::string& name, const std::vector<std::string>& only,
                     const Environment& environment, bool serves_other_gpus) {
  return BundleGatherer(store, environment).gather(name, only, serves_other_gpus);
}

}  // namespace tilesmith::exports
