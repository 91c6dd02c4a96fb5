#include "reports/export/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/kernel/argument_fit.hpp"
#include "core/runtime/archive.hpp"
#include "reports/export/code_text.hpp"
#include "search/gpu/layer_bundle.hpp"
#include "search/gpu/pipeline/schedule.hpp"

namespace tilesmith::exports {
namespace {

/// The oldest architecture that NVRTC still targets.
constexpr int kOldestArch = 75;

/// The arguments of the first family, which all families share.
Layer signature_of(const Description& family) {
  Layer layer;
  Namer namer;
  Unknowns unknowns;
  if (family.dynamic) unknowns[family.params.size()] = layer.size = namer(*family.dynamic);
  const std::vector<Value> variables = family.variables(family.first_values());
  for (const ArgumentRule& arg : family.kernel.args) {
    if (arg.value && !arg.runtime) {
      if (is_floating(arg.type) && arg.value->variables().empty())
        layer.fixed.push_back(fmt::format("{} = {}", arg.name, arg.value->number({})));
    } else if (arg.runtime || (arg.is_buffer() && !is_scratch(arg.role))) {
      Parameter parameter{arg.name, namer(arg.name), arg.type, arg.runtime, arg.role, {}, arg.view};
      for (const Formula& side : arg.shape)
        parameter.shape.push_back(side.specialize(variables, arg.weights ? Unknowns{} : unknowns));
      (arg.weights ? layer.weights : layer.inputs).push_back(std::move(parameter));
    }
  }
  return layer;
}

/// Equal for problems that one function can serve.
std::string outline_of(const Layer& layer) {
  std::string text = layer.size;
  for (const auto* parameters : {&layer.weights, &layer.inputs}) {
    for (const Parameter& parameter : *parameters) {
      text += fmt::format("\n{} {} {}", parameter.name, name_of(parameter.type), name_of(parameter.role));
      for (const Residual& side : parameter.shape) text += ", " + python_expression(side);
    }
    text += "\n";
  }
  return text;
}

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

bool mentions(const Program& program, std::initializer_list<const char*> words) {
  return std::ranges::any_of(program.sources->files, [&](const auto& file) {
    const auto is_there = [&file](const char* word) { return file.second.find(word) != std::string::npos; };
    return !file.first.starts_with(kStandardPrefix) && std::ranges::any_of(words, is_there);
  });
}

/// For an older architecture, such a source may give other code than was verified, or none.
bool asks_for_arch(const Program& program) {
  return mentions(program, {"__CUDA_ARCH", "__CUDA_MINIMUM_ARCH", "NV_IF_", "NV_DISPATCH_TARGET"});
}

/// The same for any PTX, which lacks the features of a target such as sm_90a.
bool asks_for_features(const Program& program) {
  return std::isalpha(program.target.back()) != 0 &&
         mentions(program, {"__CUDA_ARCH_FEAT", "__CUDA_ARCH_SPECIFIC", "__CUDA_ARCH_FAMILY",
                            "__CUDA_ARCH_HAS_FEATURE", "NV_HAS_FEATURE"});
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

  Bundle gather(const std::string& name, const std::vector<std::string>& only) && {
    bundle_.name = name;
    std::vector<std::pair<std::string, std::vector<TunedProblem>>> groups;
    const std::vector<TunedProblem> finished = finished_problems(only);
    const std::map<std::string, std::string> names = names_in_run(finished);
    std::set<std::string> all_names;
    for (const auto& [problem, own] : names) all_names.insert(own);
    for (const TunedProblem& problem : finished) {
      const std::string& key = names.at(problem.result.name);
      require_own_identifiers(key, all_names);
      if (problem.result.pipeline) continue;
      auto group = std::ranges::find(groups, key, [](const auto& entry) { return entry.first; });
      if (group == groups.end()) group = groups.insert(groups.end(), {key, {}});
      group->second.push_back(problem);
    }
    for (auto& [key, problems] : groups) add_layer(key, problems);
    for (const TunedProblem& problem : finished) {
      if (problem.result.pipeline) add_pipeline(problem.result);
    }
    if (bundle_.layers.empty())
      throw InputError("this run has no winner to export or call; finish it with `tilesmith tune`");
    return std::move(bundle_);
  }

 private:
  std::vector<TunedProblem> finished_problems(const std::vector<std::string>& only) {
    const std::vector<std::string> names = store_.current_problems();
    const std::vector<ProblemResult> results = store_.current_results();
    std::vector<TunedProblem> problems;
    for (const std::size_t place : select_by_name(names, with_their_layers(only, names, results))) {
      const ProblemResult* result = find_in(results, names[place], &ProblemResult::name);
      if (result == nullptr || result->finalists.empty()) {
        bundle_.notes.push_back(names[place] + " has no winner yet, and is left out");
        continue;
      }
      bundle_.device = result->device;
      bundle_.replayed = result->replayed;
      problems.push_back({*result, store_.descriptions(*result)});
      if (const auto& why = problems.back().families.front().space_only; why && !result->pipeline)
        throw InputError(fmt::format("'{}' was replayed without a kernel to export: {}", result->name, *why));
    }
    return problems;
  }

  /// The name under which each problem with a result is exported, whether it is `chosen` or not. If one set
  /// of functions cannot serve all the sizes of a layer, each keeps the name of its problem.
  std::map<std::string, std::string> names_in_run(const std::vector<TunedProblem>& chosen) const {
    std::map<std::string, std::string> names;
    std::map<std::string, std::vector<TunedProblem>> layers;
    for (const ProblemResult& result : store_.current_results()) {
      const TunedProblem problem{result, store_.descriptions(result)};
      names[result.name] = result.pipeline ? result.pipeline->name : problem.layer_name();
      if (!result.pipeline) layers[problem.layer_name()].push_back(problem);
    }
    for (const auto& [name, problems] : layers) {
      if (std::ranges::count(chosen, name, &TunedProblem::layer_name) == 0) continue;
      std::set<std::string> outlines;
      for (const TunedProblem& problem : problems)
        outlines.insert(outline_of(signature_of(problem.families.front())));
      if (outlines.size() == 1) continue;
      for (const TunedProblem& problem : problems) names[problem.result.name] = problem.result.name;
    }
    return names;
  }

  /// `only`, and the problems of the layers that its pipelines run.
  static std::vector<std::string> with_their_layers(std::vector<std::string> only,
                                                    const std::vector<std::string>& names,
                                                    const std::vector<ProblemResult>& results) {
    if (only.empty()) return only;
    for (const std::size_t place : select_by_name(names, only)) {
      const auto result = std::ranges::find(results, names[place], &ProblemResult::name);
      if (result == results.end() || !result->pipeline) continue;
      for (const std::vector<std::string>& sizes : result->pipeline->problems)
        only.insert(only.end(), sizes.begin(), sizes.end());
    }
    return only;
  }

  void add_layer(const std::string& name, std::vector<TunedProblem>& problems) {
    std::ranges::sort(problems, {},
                      [](const TunedProblem& problem) { return problem.families.front().size; });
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
      add_kernel(layer, family, winner, false).times_us[std::max<std::int64_t>(family.size, 1)] =
          winner.time_us();
    }
    if (const auto portable = portable_of(problems.back()))
      add_kernel(layer, problems.back().family_of(*portable), *portable, true).is_portable = true;
    add_ptx(layer);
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
      if (kernel.ptx) lowered.ptx = image_of(kernel.plan, *kernel.ptx, kernel.ptx_arch);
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
      const auto layer = std::ranges::find(bundle_.layers, name, &Layer::name);
      if (layer == bundle_.layers.end())
        return bundle_.notes.push_back(fmt::format("{} is left out, as its layer {} is", result.name, name));
      add_stage(made, layer - bundle_.layers.begin());
    }
    if (pipeline == bundle_.pipelines.end()) {
      made.id = identifier_of(made.name);
      if (std::ranges::any_of(made.stages, [this](const Stage& stage) {
            return !bundle_.layers[stage.layer].info.is_stateless;
          })) {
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

  void add_stage(Pipeline& pipeline, std::size_t layer) const {
    const Link link = link_of(first_families_[layer]);
    if (pipeline.stages.empty()) pipeline.x_bytes = link.input.bytes();
    pipeline.stages.push_back({stage_of(link, bundle_.layers[layer].info), layer});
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

  std::optional<Placing> portable_of(const TunedProblem& problem) const {
    for (const Description& family : problem.families) {
      if (bundle_.replayed && family.portable)
        return placing_of({.candidate = make_candidate(family, *family.portable)});
    }
    return problem.result.portable;
  }

  Kernel& add_kernel(Layer& layer, const Description& family, const Placing& stored, bool is_portable) {
    const Placing placing = bundle_.replayed ? as_claimed(family, stored, is_portable) : stored;
    Kernel kernel{
        .candidate = *placing.candidate,
        .folder = fmt::format("kernels/{}/{}_{}", layer.id, layer.kernels.size(), Namer()(family.name)),
        .program = family.kernel.program(family.variables(placing.candidate->values), bundle_.device.target),
        .plan = family.kernel.plan(family.variables(placing.candidate->values))};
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
    for (const Need& need : needs_of(family, placing, layer.is_from_plugin, layer.size)) {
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

  /// For other GPUs: the portable kernel, or else the winners, which are not known to be right on older ones.
  void add_ptx(Layer& layer) {
    const bool has_portable = std::ranges::any_of(layer.kernels, &Kernel::is_portable);
    for (Kernel& kernel : layer.kernels) {
      if ((has_portable && !kernel.is_portable) || asks_for_features(kernel.program)) continue;
      // For an older GPU, a kernel that overlaps would be compiled without its wait.
      const bool may_go_back = has_portable && !asks_for_arch(kernel.program) &&
                               std::ranges::none_of(kernel.plan.all_launches(), &Launch::overlap);
      for (const int arch : {kOldestArch, 80, bundle_.device.arch}) {
        if (kernel.ptx || arch > bundle_.device.arch || (arch < bundle_.device.arch && !may_go_back))
          continue;
        Program program = kernel.program;
        program.target = fmt::format("compute_{}", arch);
        kernel.ptx = pool_.submit(program).get().binary;
        kernel.ptx_arch = arch;
      }
    }
    if (std::ranges::none_of(layer.kernels, [](const Kernel& kernel) { return kernel.ptx.has_value(); }))
      bundle_.notes.push_back(fmt::format("{} compiles for {} alone, and will not run on other GPUs",
                                          layer.name, bundle_.device.target));
  }

  const Store& store_;
  CompilePool pool_;
  Bundle bundle_;
  std::vector<Description> first_families_;  ///< For each of its layers.
};

}  // namespace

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
                     const Environment& environment) {
  return BundleGatherer(store, environment).gather(name, only);
}

}  // namespace tilesmith::exports
