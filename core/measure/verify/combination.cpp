#include "core/measure/verify/combination.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/kernel/status.hpp"
#include "core/measure/verify/elements.hpp"

namespace tilesmith {
namespace {

/// The index in the shape `to` of element `index` of the shape `from`. An axis of 1 in `to` takes any
/// coordinate.
std::int64_t index_among(const std::vector<std::int64_t>& to, const std::vector<std::int64_t>& from,
                         std::int64_t index) {
  std::int64_t moved = 0, stride = 1;
  for (std::size_t axis = from.size(); axis-- > 0; index /= from[axis]) {
    moved += index % from[axis] % to[axis] * stride;
    stride *= to[axis];
  }
  return moved;
}

std::string cropped(const Buffer& parts, const std::string& bytes) {
  const Buffer whole = parts.combined();
  if (whole.shape.size() != parts.shape.size() || whole.count() == 0) return bytes.substr(0, whole.bytes());
  const std::int64_t row = whole.shape.back(), size = size_of(parts.type);
  std::string kept;
  for (std::int64_t first = 0; first < whole.count(); first += row)
    kept.append(bytes, index_among(parts.shape, whole.shape, first) * size, row * size);
  return kept;
}

/// A small integer may hold the poison by chance.
bool is_unwritten(DataType type, std::uint64_t bits) {
  const std::uint64_t poison =
      (is_floating(type) ? inspector::kFloatPoison : inspector::kIntegerPoison) * 0x0101010101010101ULL;
  return (is_floating(type) || size_of(type) >= 4) && bits == poison >> (64 - 8 * size_of(type));
}

/// Whether an input spans so much of the parts' type that every candidate's parts wrap around, each
/// differently.
bool must_wrap(DataType type, const InputSet& inputs) {
  return !is_floating(type) && size_of(type) < 8 &&
         std::ranges::any_of(inputs.buffers, [&](const auto& input) {
           return input.second.high >= limits_of(type).second / 2;
         });
}

}  // namespace

Combined combine(const Buffer& parts, const std::string& bytes, const InputSet& inputs) {
  const Combine how = parts.combination->how;
  if (how == Combine::crop) return {cropped(parts, bytes)};
  const Buffer whole = parts.combined();
  const auto type = static_cast<inspector::Type>(parts.type);
  const std::int64_t size = size_of(parts.type), count = parts.count();
  std::vector<std::optional<std::uint64_t>> results(whole.count());
  double squares = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    if (is_unwritten(parts.type, bits)) {
      throw CandidateFault(Status::wrong,
                           fmt::format("left element {} of '{}' unwritten; if it must start at zero, give it "
                                       "role = \"inout\" and fill = \"zeros\"",
                                       i, parts.name));
    }
    const double value = inspector::decode(type, bits);
    std::optional<std::uint64_t>& result = results[index_among(whole.shape, parts.shape, i)];
    if (how != Combine::sum) {
      const double best = inspector::decode(type, result.value_or(bits));
      if (!result || std::isnan(value) || (how == Combine::max ? value > best : value < best)) result = bits;
    } else if (is_floating(parts.type)) {
      result = std::bit_cast<std::uint64_t>(std::bit_cast<double>(result.value_or(0)) + value);
      if (std::isfinite(value)) squares += value * value;
    } else {
      result = result.value_or(0) +
               (size == 8 ? bits : static_cast<std::uint64_t>(static_cast<std::int64_t>(value)));
    }
  }
  Combined made{.scale = std::sqrt(squares / static_cast<double>(std::max<std::int64_t>(whole.count(), 1)))};
  const std::uint64_t kept_bits = must_wrap(parts.type, inputs) ? (1ULL << 8 * size) - 1 : ~0ULL;
  for (const std::optional<std::uint64_t>& result : results) {
    made.bytes.append(std::bit_cast<std::array<char, 8>>(result.value_or(0) & kept_bits).data(),
                      size_of(whole.type));
  }
  return made;
}

}  // namespace tilesmith
