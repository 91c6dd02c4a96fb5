#include "core/measure/verify/loaded_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/lists.hpp"
#include "core/gpu/context.hpp"
#include "core/kernel/argument_fit.hpp"
#include "core/kernel/scalar.hpp"
#include "core/kernel/status.hpp"
#include "core/runtime/table_writer.hpp"

namespace tilesmith {
namespace {

/// A plan as a recipe whose formulas are numbers, and whose caller passes every buffer and scalar.
struct FixedRecipe {
  explicit FixedRecipe(const Plan& plan) {
    for (const Buffer& buffer : plan.buffers) {
      add({.name = buffer.name,
           .type = buffer.type,
           .shape = formulas(buffer.shape),
           .role = buffer.role,
           .fill = buffer.fill,
           .constant = buffer.constant},
          {buffer.name});
    }
    for (const Launch& launch : plan.prepare) recipe.prepare.push_back(rule_of(launch));
    for (const Launch& launch : plan.launches) recipe.launches.push_back(rule_of(launch));
  }

  template <class Numbers>
  static std::vector<Formula> formulas(const Numbers& numbers) {
    return transformed(numbers, [](std::int64_t number) { return Formula(number); });
  }

  std::size_t add(ArgumentRule rule, const LaunchArgument& input) {
    if (rule.is_buffer() || rule.value) {
      sources[recipe.args.size()] = {runtime::Source::Kind::input, inputs.size()};
      inputs.push_back(input);
    }
    recipe.args.push_back(std::move(rule));
    return recipe.args.size() - 1;
  }

  std::size_t place_of(const LaunchArgument& arg) {
    if (arg.bits) return add({.type = arg.type, .value = Formula(), .runtime = true}, arg);
    if (arg.via) return add({.via = arg.via}, arg);
    ArgumentRule rule;
    for (const LaunchArgument& field : arg.fields) rule.fields.push_back(place_of(field));
    if (!arg.fields.empty()) return add(rule, arg);
    const std::size_t buffer =
        std::ranges::find(recipe.args, arg.name, &ArgumentRule::name) - recipe.args.begin();
    if (!arg.map) return buffer;
    rule.map = {buffer,        formulas(arg.map->box),  formulas(arg.map->steps), Formula(arg.map->swizzle),
                arg.map->tf32, formulas(arg.map->shape)};
    return add(rule, arg);
  }

  LaunchRule rule_of(const Launch& launch) {
    LaunchRule rule{.grid = formulas(launch.grid),
                    .block = formulas(launch.block),
                    .cluster = formulas(launch.cluster),
                    .shared_memory = Formula(launch.shared_memory)};
    for (const LaunchArgument& arg : launch.args) rule.args.push_back(place_of(arg));
    return rule;
  }

  Recipe recipe;
  std::map<std::size_t, runtime::Source> sources;
  std::vector<LaunchArgument> inputs;
};

}  // namespace

LoadedPlan::LoadedPlan(Plan plan, const Binary& binary) : plan_(fitted(std::move(plan), binary)) {
  FixedRecipe fixed(plan_);
  inputs_ = std::move(fixed.inputs);
  kernel_ = lower({.recipe = fixed.recipe, .sources = fixed.sources}, plan_);
  kernel_.cubin = image_of(plan_, binary, 0);
  in_runtime("loading the kernel", [&] { module_.emplace(kernel_, /*is_native=*/true); });
  if (!prepare_.emplace(kernel_.prepare, *module_).resize(1, 1) ||
      !run_.emplace(kernel_.run, *module_).resize(1, 1)) {
    const std::string reason = "a launch has more threads or shared memory than its kernel allows";
    if (std::ranges::any_of(plan_.all_launches(), &Launch::cooperative))
      throw CandidateFault(Status::pruned, reason + ", or more blocks than can run at once");
    throw Error(reason + "; check its __launch_bounds__");
  }
  // All other scratch memory is the caller's.
  if (kernel_.packed_bytes > 0) prepare_tables_ = allocate(static_cast<std::int64_t>(kernel_.packed_bytes));
  if (run_->workspace_bytes() > 0) run_tables_ = allocate(static_cast<std::int64_t>(run_->workspace_bytes()));
}

std::size_t LoadedPlan::launch_count() const {
  std::size_t count = plan_.launches.size();
  for (const runtime::Plan::Table& table : kernel_.run.tables)
    count += (table.buffers.size() - 1) / runtime::TableWriter::kMostBuffers + 1;
  return count;
}

std::vector<std::uint64_t> LoadedPlan::inputs_from(const BufferSet& buffers) const {
  std::vector<std::uint64_t> values;
  for (const LaunchArgument& input : inputs_) {
    if (input.bits) {
      values.push_back(scalars_.contains(input.name) ? encode_scalar(input.type, scalars_.at(input.name))
                                                     : *input.bits);
      continue;
    }
    const auto found = std::ranges::find(buffers, input.name, &BufferSet::value_type::first);
    if (found == buffers.end()) throw Error(fmt::format("the problem has no buffer '{}'", input.name));
    values.push_back(found->second);
  }
  return values;
}

void LoadedPlan::prepare(const BufferSet& buffers, CUstream stream) {
  in_runtime("preparing the weights", [&] {
    prepare_->prepare(kernel_, {.inputs = inputs_from(buffers).data(), .packed = prepare_tables_.get()},
                      stream);
  });
}

void LoadedPlan::enqueue(const BufferSet& buffers, CUstream stream,
                         const std::function<void()>& before_overlap) {
  const auto* before = before_overlap ? &before_overlap : nullptr;
  in_runtime("launching", [&] {
    run_->enqueue({.inputs = inputs_from(buffers).data(), .workspace = run_tables_.get()}, stream,
                  /*may_overlap=*/true, before);
  });
}

}  // namespace tilesmith
