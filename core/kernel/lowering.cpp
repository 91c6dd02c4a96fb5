#include "core/kernel/lowering.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "core/base/lists.hpp"
#include "core/kernel/texture.hpp"
#include "core/runtime/rare_driver.hpp"

namespace tilesmith {
namespace {

using runtime::Operation;
using runtime::Source;
using runtime::Term;

/// The driver's code for the channels of a texture. It has none of 64 bits, so those count as two of 32.
std::uint32_t channel_format(DataType type) {
  constexpr std::uint32_t kFloat = 0x20, kHalf = 0x10, kSignedByte = 8, kUnsignedByte = 1;
  if (type == DataType::f32 || type == DataType::f16) return type == DataType::f32 ? kFloat : kHalf;
  const bool is_signed = type == DataType::f64 || (!is_floating(type) && limits_of(type).first < 0);
  return (is_signed ? kSignedByte : kUnsignedByte) + std::min<std::int64_t>(size_of(type) / 2, 2);
}

/// Makes one of a kernel's two plans. Whatever the GPU would refuse becomes one of its conditions or bounds.
class PlanLowering {
 public:
  PlanLowering(const Lowering& lowering, Unknowns unknowns, runtime::Kernel& kernel, runtime::Plan& plan)
      : args_(lowering.recipe.args),
        variables_(lowering.variables),
        unknowns_(std::move(unknowns)),
        sources_(lowering.sources),
        kernel_(kernel),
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
                                 .overlaps = tuned.overlap,
                                 .is_cooperative = tuned.cooperative,
                                 .caps_grid = tuned.cap_grid};
    bounded(terms_.product(1, all_of(rule.cluster)), 1, 8);
    for (std::size_t axis = 0; axis < 3; ++axis) require_multiple(launch.grid[axis], launch.cluster[axis]);
    for (std::size_t i = 0; i < rule.args.size(); ++i)
      launch.offsets.push_back(offset_of(rule.args[i], tuned.args[i]));
    launch.textures = std::exchange(textures_, {});
    if (tuned.device_launches) reserve_launches(rule, tuned);
    // The texture cache would keep what it read too early. The other two need the GPU in a known state.
    if (!launch.textures.empty() || tuned.cooperative || tuned.device_launches) launch.overlaps = false;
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

  /// The room is the context's, so a candidate is verified with the most that any other has asked for. A
  /// guess is therefore the same for all, or an export could drop launches that were never dropped in tuning.
  void reserve_launches(const LaunchRule& rule, const Launch& tuned) {
    constexpr std::int64_t kLeastRoom = 1 << 11, kGuessedRoom = 1 << 16;
    const bool is_guess = *tuned.device_launches == 0;
    const std::int64_t room = is_guess ? kGuessedRoom : std::max(kLeastRoom, *tuned.device_launches);
    kernel_.device_launches = std::max<std::size_t>(kernel_.device_launches, room);
    if (!is_guess && rule.device_launches) bounded(term(*rule.device_launches), 0, room);
    if (is_guess && volume(tuned.grid) <= room / volume(tuned.block)) {
      const Term blocks = terms_.product(1, all_of(rule.grid));
      bounded(terms_.product(1, {blocks, terms_.product(1, all_of(rule.block))}), 1, room);
    }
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
    // Each launch binds its own textures, and one may take as a table what another takes as it is.
    const auto is_indirect = [](const LaunchArgument& arg) { return arg.via.has_value(); };
    const bool is_shared = !is_indirect(tuned) && std::ranges::none_of(tuned.fields, is_indirect);
    if (is_shared && offsets_.contains(place)) return offsets_[place];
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
    if (is_shared) offsets_[place] = offset;
    return offset;
  }

  /// An address, a scalar or a texture.
  void add_word(std::size_t place, const LaunchArgument& tuned, std::uint32_t offset) {
    const ArgumentRule& arg = args_[place];
    const auto bytes = static_cast<std::uint32_t>(tuned.bytes());
    if (tuned.via && tuned.via->texture)
      return add_texture(*tuned.via->texture, place_of(tuned.via->buffers.front()), offset);
    if (tuned.via) return plan_.passed.push_back({offset, bytes, add_table(*tuned.via)});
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

  std::size_t place_of(const std::string& buffer) const {
    return index_in(args_, buffer, &ArgumentRule::name);
  }

  void add_texture(const Texture& texture, std::size_t place, std::uint32_t offset) {
    const ArgumentRule& buffer = args_[place];
    const std::size_t rank = buffer.shape.size(), dimensions = dimensions_of(texture, rank);
    const bool gives_integers =
        buffer.type != DataType::f32 && buffer.type != DataType::f16 && !texture.normalized_values;
    runtime::Plan::Texture made{
        .offset = offset,
        .texel_bytes = static_cast<std::uint32_t>(texture.channels * size_of(buffer.type)),
        .buffer = source_of(place),
        .format = channel_format(buffer.type),
        .channels = static_cast<std::uint32_t>(texture.channels * (size_of(buffer.type) == 8 ? 2 : 1)),
        .filter = texture.interpolates ? 1U : 0U,
        .flags = (gives_integers ? runtime::kTextureOfIntegers : 0) |
                 (texture.normalized_coordinates ? runtime::kTextureNormalized : 0),
        .array_flags = texture.layered                    ? runtime::kArrayLayered
                       : texture.array && dimensions == 2 ? runtime::kArrayGather
                                                          : 0,
        .needs_array = needs_array(texture, rank)};
    const auto axes = axes_of(texture, rank);
    for (std::size_t side = 0; side < 3; ++side) {
      const auto lengths =
          transformed(axes[side], [&](std::size_t axis) { return term(buffer.shape[axis]); });
      made.sides[side] = lengths.empty()
                             ? terms_.constant(0)
                             : bounded(terms_.product(1, lengths), 1, most_sides(texture, rank)[side]);
      const bool is_given = side < texture.address.size();
      made.address_modes[side] =
          static_cast<std::uint32_t>(is_given ? texture.address[dimensions - 1 - side] : AddressMode::clamp);
    }
    textures_.push_back(made);
  }

  /// Gives its memory. `prepare` steps have no workspace, so theirs lies among the packed buffers.
  Source add_table(const Indirection& via) {
    const auto [known, is_new] = tables_.try_emplace({via.buffers, via.by_rows});
    if (!is_new) return known->second;
    runtime::Plan::Table table{.rows = terms_.constant(1), .stride = terms_.constant(0)};
    for (const std::string& buffer : via.buffers) table.buffers.push_back(source_of(place_of(buffer)));
    if (via.by_rows) {
      const ArgumentRule& buffer = args_[place_of(via.buffers.front())];
      const std::vector<Term> sides = all_of(buffer.shape);
      table.rows = bounded(sides.front(), 0, INT32_MAX);
      table.stride =
          bounded(terms_.product(size_of(buffer.type), {sides.begin() + 1, sides.end()}), 0, INT64_MAX);
    }
    const Term bytes =
        terms_.product(std::ssize(via.buffers) * std::int64_t{sizeof(runtime::Address)}, {table.rows});
    if (&plan_ == &kernel_.prepare) {
      table.memory = {Source::Kind::packed, kernel_.packed_bytes};
      kernel_.packed_bytes += runtime::aligned(terms_.value(bytes)->integer());
    } else {
      table.memory = {Source::Kind::workspace, plan_.workspace.size()};
      plan_.workspace.push_back(bytes);
    }
    return known->second = plan_.tables.emplace_back(std::move(table)).memory;
  }

  void add_map(const TensorMapRule& rule, std::uint32_t offset) {
    const ArgumentRule& buffer = args_[rule.buffer];
    const std::int64_t element = size_of(buffer.type);
    runtime::Plan::Map map{
        offset,   static_cast<std::uint32_t>(element), source_of(rule.buffer), {}, term(rule.swizzle),
        rule.tf32};
    const std::vector<Term> sides = all_of(rule.shape.empty() ? buffer.shape : rule.shape);
    if (!rule.shape.empty())
      require(terms_.apply(Operation::equal,
                           {terms_.product(1, sides), terms_.product(1, all_of(buffer.shape))}));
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
  runtime::Kernel& kernel_;
  runtime::Plan& plan_;
  Terms terms_;
  std::map<std::size_t, std::uint32_t> offsets_;
  std::set<std::size_t> met_;                     ///< The workspaces so far.
  std::vector<runtime::Plan::Texture> textures_;  ///< Of the launch that is being added.
  std::map<std::pair<std::vector<std::string>, bool>, Source> tables_;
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
  PlanLowering prepare(lowering, {}, kernel, kernel.prepare),
      run(lowering, lowering.unknowns, kernel, kernel.run);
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
