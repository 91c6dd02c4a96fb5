#include "search/gpu/length_checks.hpp"

#include <fmt/format.h>

#include <set>

#include "search/loop/evaluator.hpp"

namespace tilesmith {
namespace {

/// A size and a length.
using Sizes = std::pair<std::int64_t, std::int64_t>;

constexpr std::int64_t kPastWideTile = 67;

/// The nearest lengths that `valid_when` allows to: the least, those just past tiles of 16 and 64, the tuned
/// one's neighbours, and the largest two. A few items show whether they lie the right distance apart.
std::set<Sizes> edges_of(Description family, const Assignment& values) {
  constexpr std::int64_t kFewItems = 3, kFarthestLength = 4096;
  const auto [name, tuned, most] = *family.length;
  const auto is_valid = [&](std::int64_t size, std::int64_t length) {
    family.length->tuned = length;
    try {
      return family.is_valid_at(values, size);
    } catch (const InputError&) {
      return false;
    }
  };
  const std::vector<Sizes> searches{{1, 1},         {17, 1},        {kPastWideTile, 1}, {tuned - 1, -1},
                                    {tuned + 1, 1}, {most - 1, -1}, {most, -1}};
  std::set<Sizes> edges;
  for (const auto& [from, step] : searches) {
    for (std::int64_t length = from;
         length >= 1 && length <= most && std::abs(length - from) <= kFarthestLength; length += step) {
      const std::int64_t size = is_valid(kFewItems, length) ? kFewItems
                                : is_valid(1, length)       ? 1
                                                            : family.size;
      if (!is_valid(size, length)) continue;
      if (length != tuned) edges.emplace(size, length);
      break;
    }
  }
  return edges;
}

/// They show what random inputs do not, such as a prompt that meets an empty cache.
void check_exact_inputs(Device& device, const Description& family, const Build& build, Stage& stage) {
  for (const InputSet& inputs : family.exact_inputs) {
    device.clear();
    try {
      device.learn(inputs);
    } catch (const CandidateFault&) {
      continue;  // As at the tuned size, inputs that the reference cannot take are dropped.
    }
    device.check_on(stage.enter(build).id, inputs);
  }
}

}  // namespace

std::vector<std::string> check_lengths(Stage& stage, const std::vector<Placing*>& placings,
                                       RangeFindings& findings) {
  const auto family_of = [&](const Placing* placing) -> const Description& {
    return *stage.problem().find_family(placing->candidate->family);
  };
  std::map<Sizes, std::vector<Placing*>> due;  // Each has a reference to run.
  for (Placing* placing : placings) {
    for (const Sizes& edge : edges_of(family_of(placing), placing->candidate->values))
      due[edge].push_back(placing);
  }
  const Description& first = stage.problem().families.front();
  std::vector<std::string> notes;
  RemoteDevice& device = stage.rig().device();
  for (const auto& [edge, waiting] : due) {
    const auto [size, length] = edge;
    const std::string at =
        fmt::format("at {} = {} and {} = {}", *first.dynamic, size, first.length->name, length);
    const auto held = device.hold(Activity::checks);
    for (Placing* placing : waiting) {
      if (findings.faults.contains(placing) || !placing->serves_other_sizes) continue;
      const auto leave_unchecked = [&](const char* why) {
        placing->serves_other_sizes = false;
        notes.push_back(fmt::format("not checked {}, so an export serves no other size: {}", at, why));
      };
      try {
        stage.load(size, nullptr, length);
        const Build build = make_build(family_of(placing).at_length(length), placing->candidate->values, size,
                                       stage.rig().info());
        stage.enter(build);
        if (length > first.length->tuned && length <= kPastWideTile)
          check_exact_inputs(device, first, build, stage);
      } catch (const ProblemFailure& failure) {
        leave_unchecked(failure.what());
      } catch (const CandidateFault& fault) {
        // The deadline and the memory were only enough for the tuned call.
        const bool is_too_large = (size > first.size || length > first.length->tuned) &&
                                  (fault.status() == Status::timed_out || is_out_of_memory(fault.what()));
        // Without a reference, the stand-in may be the one that is wrong.
        if (is_too_large || fault.status() == Status::pruned || first.evidence == Evidence::each_other) {
          leave_unchecked(fault.what());
        } else {
          findings.faults.try_emplace(placing, fault.status(),
                                      at + ", which `valid_when` allows: " + fault.what());
        }
      }
      device.clear();
    }
  }
  return notes;
}

}  // namespace tilesmith
