#include "core/kernel/input_sets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/kernel/extremes.hpp"

namespace tilesmith {
namespace {

/// Values within `bound` of zero, as far as a buffer's type holds them.
struct Band {
  bool is_for_floats;
  double bound;
  const char* name;
};

// The floats are the ordinary ones times a power of two, so a linear kernel rounds on them as it always does.
constexpr std::array<Band, 6> kBands{{
    {true, 16, "inputs up to 16"},         // exp overflows f16.
    {true, 1024, "inputs up to 1024"},     // exp overflows every type, and a square overflows f16.
    {true, 0x1p-8, "inputs up to 1/256"},  // An epsilon shows.
    {false, 100, "integers up to 100 of either sign"},
    {false, 40'000, "integers up to 40000"},  // Beyond 16 bits, while a product still fits 32.
    {false, HUGE_VAL, "integers over their whole range"},
}};

std::optional<Filling> filling_in(const Band& band, DataType type) {
  if (band.is_for_floats != is_floating(type) || type == DataType::boolean) return std::nullopt;
  const auto [least, most] = limits_of(type);
  const bool is_ordinary = band.bound == 100 && least == 0;
  const bool is_left_to_whole_range = !band.is_for_floats && std::isfinite(band.bound) && band.bound > most;
  if (is_ordinary || is_left_to_whole_range) return std::nullopt;
  return Filling{.low = std::max(least, -band.bound), .high = std::min(most, band.bound)};
}

/// 0 and 1 often have paths of their own. The others are no simple multiples of the tuned value.
std::set<double> other_values(const ArgumentRule& scalar) {
  const double tuned = scalar.value->number({}), size = tuned != 0 ? tuned : 1;
  const auto [low, high] =
      scalar.has_range ? std::pair(scalar.low.number({}), scalar.high.number({})) : limits_of(scalar.type);
  std::vector<double> wanted{0, 1, 0.37 * size, 2.3 * size, -1.7 * size};
  if (!is_floating(scalar.type)) wanted.push_back(tuned + 1);
  if (scalar.has_range) wanted.insert(wanted.end(), {low, high, low + 0.37 * (high - low)});
  std::set<double> values;
  for (double value : wanted) {
    if (!is_floating(scalar.type)) value = std::round(value);
    if (std::isfinite(value) && value != tuned && low <= value && value <= high) values.insert(value);
  }
  return values;
}

bool takes_scalar(const Recipe& recipe, const std::string& name) {
  return std::ranges::any_of(recipe.args,
                             [&](const ArgumentRule& arg) { return arg.name == name && arg.value; });
}

void add_sets_with_extremes(const Description& family, std::vector<InputSet>& sets) {
  std::set<Combine> ways;
  for (const ArgumentRule& arg : family.kernel.args) {
    if (arg.combine == Combine::max || arg.combine == Combine::min) ways.insert(*arg.combine);
  }
  for (const Combine how : ways) {
    for (const Buffer& buffer : family.shared_buffers()) {
      if (!is_input(buffer.role) || buffer.fill != Fill::random || family.inputs.contains(buffer.name))
        continue;
      std::ranges::move(sets_with_extremes(buffer, how), std::back_inserter(sets));
    }
  }
}

}  // namespace

std::vector<InputSet> input_sets_of(const Description& family) {
  if (family.evidence == Evidence::files) return {};  // Nothing gives the outputs for other inputs.
  std::vector<InputSet> sets = family.exact_inputs;
  for (const Band& band : kBands) {
    InputSet set{.name = band.name};
    for (const ArgumentRule& arg : family.kernel.args) {
      if (!arg.is_buffer() || !is_input(arg.role)) continue;
      if (arg.fill != Fill::random || arg.has_range || family.inputs.contains(arg.name)) continue;
      if (const auto filling = filling_in(band, arg.type)) set.buffers[arg.name] = *filling;
    }
    if (!set.buffers.empty()) sets.push_back(std::move(set));
  }
  for (const ArgumentRule& arg : family.kernel.args) {
    if (!arg.runtime || !takes_scalar(family.reference, arg.name)) continue;
    for (const double value : other_values(arg))
      sets.push_back(
          {.name = fmt::format("inputs with {} = {:g}", arg.name, value), .scalars = {{arg.name, value}}});
  }
  add_sets_with_extremes(family, sets);
  return sets;
}

}  // namespace tilesmith
