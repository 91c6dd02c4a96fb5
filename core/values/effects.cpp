#include "core/values/effects.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/values/patterns.hpp"

namespace tilesmith::values {
namespace {

double elements_in(const Access& access, Range range) {
  return static_cast<double>(range.bytes()) / inspector::bytes_of(access.unit);
}

const Region* region_under(const Access& access) {
  return access.allocation->region_at(access.reach.begin);
}

/// The buffer that a pointer most likely stands for: what was last written there, or else all that it
/// reaches.
Range likely_buffer(const Access& access) {
  const Region* region = region_under(access);
  return {access.reach.begin,
          region != nullptr ? std::min(region->range.end, access.reach.end) : access.reach.end};
}

bool has_a_thread_for_each(const Access& access, Range range, double threads) {
  constexpr double kLargestBlock = 1024;
  const double elements = elements_in(access, range);
  return access.pointer.type && threads >= elements && threads < elements + kLargestBlock;
}

/// From the first change to the last, and further where that is more likely.
Range changed_range(const Access& access, double threads) {
  const Count width = inspector::bytes_of(access.unit), begin = access.reach.begin;
  Range range{begin + ~access.difference.first_inverted * width, begin + access.difference.end * width};
  const Range buffer = likely_buffer(access);
  for (const Range whole : {buffer, access.reach}) {
    if (range.end <= whole.end && has_a_thread_for_each(access, whole, threads)) return whole;
  }
  // A margin that would hold only a few changes at this density may have none by chance.
  constexpr double kFewChanges = 16;
  const double density = static_cast<double>(access.difference.changed) / elements_in(access, range);
  const auto is_chance = [&](Range margin) { return elements_in(access, margin) * density < kFewChanges; };
  if (is_chance({begin, range.begin})) range.begin = begin;
  if (density < 1 && range.end < buffer.end && is_chance({range.end, buffer.end})) range.end = buffer.end;
  return range;
}

/// A kernel is launched to write something. If nothing changed, this is where it most likely wrote.
Access* likeliest_target(std::vector<Access>& accesses, NodeId node) {
  const auto rank = [&](const Access& access) {
    const Region* region = region_under(access);
    if (!access.may_write()) return 0;
    if (region != nullptr && region->writer == node) return 3;
    if (access.pointer.use == Use::changeable) return region == nullptr ? 2 : 1;
    return accesses.size() == 1 ? 1 : 0;
  };
  const auto best =
      std::ranges::max_element(accesses.rbegin(), accesses.rend(), {}, rank);  // Outputs tend to come last.
  return rank(*best) > 0 ? &*best : nullptr;
}

}  // namespace

void infer_writes(std::vector<Access>& accesses, NodeId node, double threads) {
  for (Access& access : accesses) {
    const bool fills_new_memory = access.pointer.use == Use::changeable && region_under(access) == nullptr &&
                                  has_a_thread_for_each(access, access.reach, threads);
    if (access.pointer.use == Use::write || fills_new_memory) {
      access.written = access.reach;
    } else if (access.difference.changed > 0) {
      access.written = changed_range(access, threads);
    }
  }
  if (std::ranges::any_of(accesses, [](const Access& access) { return access.written.has_value(); })) return;
  if (Access* target = likeliest_target(accesses, node)) target->written = likely_buffer(*target);
}

Range read_range(const Access& access) {
  return access.pointer.bytes > 0 ? access.reach : likely_buffer(access);
}

double same_share(const Access& access, bool nearly) {
  const Count changed = nearly ? access.difference.changed_much : access.difference.changed;
  return std::max(0.0, 1 - static_cast<double>(changed) / elements_in(access, *access.written));
}

std::optional<Observation> redundancy_of(const Access& access, double threads) {
  constexpr double kMostBytesForAThread = 64;
  const bool is_known = access.pointer.use == Use::write, has_changed = access.difference.changed > 0;
  const auto bytes = static_cast<double>(access.written->bytes());
  // New memory holds anything, and a few threads that change scattered elements have not written the rest.
  if (access.allocation->written_bytes_in(*access.written) < access.written->bytes()) return std::nullopt;
  if (!is_known && has_changed && bytes > kMostBytesForAThread * threads) return std::nullopt;

  const bool nearly = same_share(access, false) < kMostShare;
  const double share = same_share(access, nearly);
  if (share < kMostShare) return std::nullopt;
  Observation seen{
      Pattern::redundant, nearly, share * bytes,
      fmt::format("{:.1f}% of the {:.0f} bytes that it writes were {}there already{}", 100 * share, bytes,
                  nearly ? "nearly " : "", access.sampled ? ", going by a sample" : "")};
  if (!is_known) {
    seen.assumption = has_changed ? "the kernel writes the unchanged elements too"
                                  : "the kernel, which changes nothing, writes this buffer";
  }
  return seen;
}

}  // namespace tilesmith::values
