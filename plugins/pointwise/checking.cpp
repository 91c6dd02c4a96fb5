#include "plugins/pointwise/checking.hpp"

#include <array>
#include <bit>

#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {
namespace {

using formula::Bounds;

/// The first reaches the bends of every activation.
constexpr std::array<Bounds, 7> usual_ranges = {
    {{-8, 8}, {-1, 1}, {0.5, 1.5}, {0.125, 0.875}, {-1.5, -0.5}, {8, 16}, {-0x1p-6, 0x1p-6}}};

Bounds range_of(const Layout& layout, std::size_t place, Bounds wanted) {
  const Input& input = layout.inputs[place];
  if (input.range) return *input.range;
  if (!input.type.is_integer()) return wanted;
  wanted = {16 * wanted.low, 16 * wanted.high};
  for (const Input& table : layout.inputs) {
    if (table.indices != place) continue;
    const double extent = real(std::ranges::find(table.sides, Form::gather, &Side::form)->extent);
    wanted = {-extent, extent - 1};
  }
  const auto held = [&](double end) {
    return std::clamp(std::round(end), input.type.least, input.type.most);
  };
  return {held(wanted.low), held(wanted.high)};
}

/// Of what a kernel reads from an input whose elements were drawn from `range`.
Bounds value_bounds(const Input& input, Bounds range) {
  if (!input.type.is_integer()) {
    // The elements were rounded to their type.
    range.low -= 0x1p-8 * std::abs(range.low);
    range.high += 0x1p-8 * std::abs(range.high);
  } else if (range.magnitude() > 0x1p24) {
    range.error = 0x1p-24 * range.magnitude();
  }
  range.error += real(input.sides_of_form(Form::linear)) * 8 * 0x1p-24 * range.magnitude();
  if (input.sides_of_form(Form::constant) == 0 || std::isinf(input.fill)) return range;
  return {std::min<double>(range.low, input.fill), std::max<double>(range.high, input.fill), range.error};
}

Bounds result_bounds(const Problem& p, const std::vector<Bounds>& ranges) {
  std::vector<Bounds> variables;
  for (const std::vector<std::size_t>& parts : p.given.variables) {
    Bounds& all =
        variables.emplace_back(parts.empty() ? Bounds{1, real(p.max_length)} : Bounds{HUGE_VAL, -HUGE_VAL});
    for (const std::size_t part : parts) {
      const auto [low, high, error] = value_bounds(p.given.inputs[part], ranges[part]);
      all = {std::min(all.low, low), std::max(all.high, high), std::max(all.error, error)};
    }
  }
  return p.expression.bounds(variables);
}

/// Gives all inputs each usual range in turn, and then one input another.
template <class Test>
std::optional<std::vector<Bounds>> find_ranges(const Layout& layout, const Test& passes) {
  for (const bool has_exception : {false, true}) {
    for (const Bounds& shared : usual_ranges) {
      std::vector<Bounds> ranges(layout.inputs.size());
      for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = range_of(layout, i, shared);
      if (passes(ranges)) return ranges;
      for (std::size_t i = 0; has_exception && i < ranges.size(); ++i) {
        for (const Bounds& own : usual_ranges) {
          ranges[i] = range_of(layout, i, own);
          if (passes(ranges)) return ranges;
        }
        ranges[i] = range_of(layout, i, shared);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Checking choose_checking(const Problem& p) {
  // The tolerance is one for all outputs, so huge ones would blunt it. They would overflow f16 too.
  for (const double limit : {1e-4, 1e-2, HUGE_VAL}) {
    const auto ranges = find_ranges(p.given, [&](const std::vector<Bounds>& tried) {
      const Bounds result = result_bounds(p, tried);
      return result.is_finite() && result.error <= limit;
    });
    if (!ranges) continue;
    const Bounds result = result_bounds(p, *ranges);
    // The roundings of a sum add up like a random walk.
    const double error =
        result.error + (p.averages ? (8 + std::sqrt(real(p.max_length))) * 0x1p-24 * result.magnitude() : 0);
    if (p.integers) return {*ranges, {.atol = std::ceil(error)}};
    return {*ranges, error == 0 ? Tolerance{} : p.rounded_tolerance(0x1p-24, error)};
  }
  throw BadProblem("expression",
                   "expression may be infinite or NaN on the values that it would be verified on; give its "
                   "inputs a narrow `range` on which it is finite");
}

Reference reference_of(const Problem& p) {
  return {.source = "pointwise/reference.cu",
          .scratch = {sources_argument(p)},
          .launches = {
              strided_launch("pointwise_reference",
                             "batch * " + (p.averages ? std::to_string(p.item() / p.length) : p.item_text()),
                             {"batch", "sources", "y"})}};
}

std::string reference_inputs(const Layout& layout) {
  std::string inputs;
  for (const Input& input : layout.inputs) {
    inputs +=
        fmt::format("{{Type::{}, {}, {}, {}, {}U, Coordinates({}), Rounding({}), {}, {{", input.type.name,
                    item_distances(input), input.counts_from_end ? 1 : 0, offset_from_item(input),
                    std::bit_cast<std::uint32_t>(input.fill), static_cast<int>(input.coordinates),
                    static_cast<int>(input.rounding), input.indices ? static_cast<int>(*input.indices) : -1);
    for (const Side& side : input.sides) {
      inputs +=
          fmt::format("{{Form({}), {}, {}, {}, {}, {}, {}}}, ", static_cast<int>(side.form), side.length,
                      side.extent, side.stride, side.before, side.numerator, side.denominator);
    }
    inputs += "}}, ";
  }
  return inputs;
}

}  // namespace tilesmith::plugin::pointwise
