#include "core/kernel/extremes.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tilesmith {
namespace {

constexpr int kEnds = 2, kLanes = 32;

/// First the two ends. The others spread evenly over the buffer, and each falls to another lane of a warp.
std::int64_t place_of(int number, std::int64_t count) {
  if (number < kEnds) return number == 0 ? 0 : count - 1;
  const auto near =
      static_cast<std::int64_t>(std::fmod(number * std::numbers::phi, 1) * static_cast<double>(count));
  return (near / kLanes * kLanes + (number - kEnds) % kLanes) % count;
}

/// The middle quarter of the range. Integers are rounded away from the extreme.
Filling filling_around(const Buffer& input, bool is_low) {
  const auto share = [&](double part) {
    const double distance = part * (input.high - input.low);
    return is_floating(input.type) ? distance : std::floor(distance);
  };
  if (is_low) return {.low = input.high - share(0.625), .high = input.high - share(0.375)};
  return {.low = input.low + share(0.375), .high = input.low + share(0.625)};
}

}  // namespace

std::vector<InputSet> sets_with_extremes(const Buffer& input, Combine how) {
  // The kernel may negate its input, or take magnitudes, so the other end of the range gets some places too.
  constexpr int kPlaces = kEnds + kLanes, kOtherPlaces = kEnds + 4;
  std::vector<InputSet> sets;
  if (input.count() < 2 || input.low == input.high) return sets;
  for (const bool is_low : {how == Combine::min, how != Combine::min}) {
    const int places = sets.empty() ? kPlaces : kOtherPlaces;
    for (int number = 0; number < std::min<std::int64_t>(places, kEnds + input.count()); ++number) {
      Filling filling = filling_around(input, is_low);
      filling.seed = 2 * number + (is_low ? 1 : 0);
      sets.push_back({.name = std::string(kWithExtreme), .buffers = {{input.name, filling}}});
    }
  }
  return sets;
}

std::optional<Extreme> extreme_in(const InputSet& inputs, const Buffer& input) {
  if (inputs.name != kWithExtreme || inputs.exact || !inputs.buffers.contains(input.name) ||
      input.count() == 0)
    return std::nullopt;
  const int seed = inputs.buffers.at(input.name).seed;
  return Extreme{place_of(seed / 2, input.count()), seed % 2 == 1 ? input.low : input.high};
}

}  // namespace tilesmith
