#include "core/kernel/lowering.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/base/lists.hpp"

namespace tilesmith {
namespace {

using runtime::Operation;
using runtime::Source;
using runtime::Term;

/// Makes one of a kernel's two plans. Whatever the GPU would refuse becomes one of its conditions or bounds.
class PlanLowering {
 public:
  PlanLowering(const Lowering& lowering, Unknowns unknowns, runtime::Plan& plan)
      : args_(lowering.recipe.args),
        variables_(lowering.variables),
        unknowns_(std::move(unknowns)),
        sources_(lowering.sources),
        plan_(plan),
        terms_(plan.formulas) {}

  void require(const Residual& condition) { require(terms_.of(condition)); }

  void add_launch(const LaunchRule& rule, const Launch& tuned, std::size_t function) {
    runtime::Plan::Launch launch{.function = function,
                                 .grid = extent(rule.grid, {INT32_MAX, 65535, 65535}),
                                 .block = extent(rule.block, {1024, 1024, 64}),
                                 .cluster = extent(rule.cluster, {8, 8, 8}),
                                 .threads = terms_.product(1, all_of(rule.block)),
                                 .shared_bytes = term(rule.shared_memory),
                                 .overlaps = tuned.overlap};
    bounded(terms_.product(1, all_of(rule.cluster)), 1, 8);
    for (std::size_t axis = 0; axis < 3; ++axis) require_multiple(launch.grid[axis], launch.cluster[axis]);
    for (std::size_t i = 0; i < rule.args.size(); ++i)
      launch.offsets.push_back(offset_of(rule.args[i], tuned.args[i]));
    plan_.launches.push_back(std::move(launch));
  }

 private:
  Term term(const Formula& formula) { return terms_.of(formula.specialize(variables_, unknowns_)); }

  std::vector<Term> all_of(const std::vector<Formula>& formulas) {
    return transformed(formulas, [this](const Formula& formula) { return term(formula); });
  }

  void require(Term condition) {
    const runtime::Number* known = terms_.value(condition);
    if (known == nullptr || !known->is_true()) add_once(plan_.conditions, condition);
  }

  void require_multiple(Term whole, Term factor) {
    if (factor != terms_.constant(1))
      require(terms_.apply(Operation::invert, {terms_.apply(Operation::modulo, {whole, factor})}));
  }

  Term bounded(Term term, std::int64_t low, std::int64_t high) {
    const auto earlier = std::ranges::find(plan_.bounds, term, &runtime::Plan::Bound::term);
    if (earlier != plan_.bounds.end()) {
      *earlier = {std::max(low, earlier->low), std::min(high, earlier->high), term};
    } else if (const runtime::Number* known = terms_.value(term);
               known == nullptr || !known->is_within(low, high)) {
      plan_.bounds.push_back({low, high, term});
    }
    return term;
  }

  std::array<Term, 3> extent(const std::vector<Formula>& sides, const Extent& most) {
    std::array<Term, 3> terms{};
    for (std::size_t axis = 0; axis < 3; ++axis)
      terms[axis] = axis < sides.size() ? bounded(term(sides[axis]), 1, most[axis]) : terms_.constant(1);
    return terms;
  }

  Source source_of(std::size_t place) {
    constexpr std::int64_t kMostScratchBytes = std::int64_t{1} << 56;
    const ArgumentRule& arg = args_[place];
    if (arg.role != Role::workspace || !met_.insert(place).second) return sources_.at(place);
    const Term bytes = bounded(terms_.product(size_of(arg.type), all_of(arg.shape)), 0, kMostScratchBytes);
    if (sources_.try_emplace(place, Source{Source::Kind::workspace, plan_.workspace.size()}).second)
      plan_.workspace.push_back(bytes);
    if (arg.fill == Fill::zeros) plan_.cleared.push_back({sources_.at(place), bytes});
    return sources_.at(place);
  }

  /// Launches that share an argument share its bytes too.
  std::uint32_t offset_of(std::size_t place, const LaunchArgument& tuned) {
    if (offsets_.contains(place)) return offsets_[place];
    const ArgumentRule& arg = args_[place];
    const std::vector<std::int64_t> layout = tuned.layout();
    const std::int64_t unit = arg.map ? 128 : 8;
    const auto offset = static_cast<std::uint32_t>(round_up(std::ssize(plan_.arguments), unit));
    plan_.arguments.resize(offset + std::max(unit, round_up(layout.back(), unit)));
    if (arg.map) {
      add_map(*arg.map, offset);
    } else if (arg.fields.empty()) {
      add_word(place, tuned, offset);
    }
    for (std::size_t i = 0; i < arg.fields.size(); ++i)
      add_word(arg.fields[i], tuned.fields[i], offset + layout[i]);
    return offsets_[place] = offset;
  }

  /// An address or a scalar.
  void add_word(std::size_t place, const LaunchArgument& tuned, std::uint32_t offset) {
    const ArgumentRule& arg = args_[place];
    const auto bytes = static_cast<std::uint32_t>(tuned.bytes());
    if (!arg.value || arg.runtime) return plan_.passed.push_back({offset, bytes, source_of(place)});
    const Residual residual = arg.value->specialize(variables_, unknowns_);
    if (residual.is_constant()) {
      std::memcpy(&plan_.arguments[offset], &*tuned.bits, bytes);
      return;
    }
    if (is_small_float(arg.type))
      arg.value->fail("an export cannot compute so small a float from the size; pass an f32");
    const Term value = terms_.of(residual);
    const auto [least, most] = limits_of(arg.type);
    if (is_floating(arg.type)) {
      require(terms_.apply(Operation::less_equal,
                           {terms_.apply(Operation::abs, {value}), terms_.constant(most)}));
    } else {
      bounded(value, static_cast<std::int64_t>(least),
              most < 0x1p63 ? static_cast<std::int64_t>(most) : INT64_MAX);
    }
    plan_.computed.push_back({offset, bytes, value, format_of(arg.type)});
  }

  void add_map(const TensorMapRule& rule, std::uint32_t offset) {
    const ArgumentRule& buffer = args_[rule.buffer];
    const std::int64_t element = size_of(buffer.type);
    runtime::Plan::Map map{
        offset,   static_cast<std::uint32_t>(element), source_of(rule.buffer), {}, term(rule.swizzle),
        rule.tf32};
    const std::vector<Term> sides = all_of(buffer.shape);
    for (std::size_t axis = sides.size(); axis-- > 0;) {
      const std::int64_t longest_step = map.axes.empty() ? 1 : 8;
      map.axes.push_back(
          {bounded(sides[axis], 1, INT32_MAX), bounded(term(rule.box[axis]), 1, 256),
           rule.steps.empty() ? terms_.constant(1) : bounded(term(rule.steps[axis]), 1, longest_step)});
    }
    // A row of the box is a multiple of 16 bytes, and lies within any swizzle.
    const Term row = terms_.product(element, {map.axes.front().box});
    const Term no_swizzle = terms_.apply(Operation::invert, {bounded(map.swizzle, 0, 128)});
    require_multiple(row, terms_.constant(16));
    require_multiple(map.swizzle, terms_.constant(32));
    require(terms_.apply(Operation::not_equal, {map.swizzle, terms_.constant(96)}));
    require(terms_.apply(Operation::either,
                         {no_swizzle, terms_.apply(Operation::less_equal, {row, map.swizzle})}));
    if (sides.size() > 1) {  // The least stride, and the greatest.
      require_multiple(terms_.product(element, {sides.back()}), terms_.constant(16));
      bounded(terms_.product(element, {sides.begin() + 1, sides.end()}), 1, (std::int64_t{1} << 40) - 1);
    }
    plan_.maps.push_back(std::move(map));
  }

  const std::vector<ArgumentRule>& args_;
  Variables variables_;
  Unknowns unknowns_;
  std::map<std::size_t, Source> sources_;
  runtime::Plan& plan_;
  Terms terms_;
  std::map<std::size_t, std::uint32_t> offsets_;
  std::set<std::size_t> met_;  ///< The workspaces so far.
};

}  // namespace

runtime::Kernel lower(Lowering lowering, const Plan& tuned) {
  const Recipe& recipe = lowering.recipe;
  runtime::Kernel kernel;
  for (std::size_t place = 0; place < recipe.args.size(); ++place) {
    const ArgumentRule& arg = recipe.args[place];
    if (!arg.is_buffer()) continue;
    const std::size_t bytes = tuned.find_buffer(arg.name)->bytes();
    if (!arg.constant.empty()) kernel.constants.push_back({lowering.sources.at(place), bytes});
    if (arg.role == Role::packed &&
        lowering.sources.try_emplace(place, Source{Source::Kind::packed, kernel.packed_bytes}).second)
      kernel.packed_bytes += runtime::aligned(bytes);
  }
  PlanLowering prepare(lowering, {}, kernel.prepare), run(lowering, lowering.unknowns, kernel.run);
  for (const Residual& condition : lowering.conditions) run.require(condition);
  std::size_t function = 0;
  for (std::size_t i = 0; i < recipe.prepare.size(); ++i)
    prepare.add_launch(recipe.prepare[i], tuned.prepare[i], function++);
  for (std::size_t i = 0; i < recipe.launches.size(); ++i)
    run.add_launch(recipe.launches[i], tuned.launches[i], function++);
  return kernel;
}

runtime::Image image_of(const Plan& plan, const Binary& binary, int arch) {
  runtime::Image image{arch, {binary.cubin.begin(), binary.cubin.end()}};
  for (const Launch* launch : plan.all_launches())
    image.functions.push_back(binary.kernels.at(launch->entry).symbol);
  for (const Buffer& buffer : plan.buffers) {
    if (!buffer.constant.empty()) image.constants.push_back(binary.symbols.at(buffer.constant));
  }
  return image;
}

runtime::Format format_of(DataType type) {
  using enum runtime::Format;
  if (is_floating(type)) return type == DataType::f64 ? f64 : f32;
  return limits_of(type).first < 0 ? signed_integer : unsigned_integer;
}

}  // namespace tilesmith
