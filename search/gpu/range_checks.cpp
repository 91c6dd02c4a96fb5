#include "search/gpu/range_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/lists.hpp"
#include "search/gpu/length_checks.hpp"
#include "search/gpu/size_ladder.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {
namespace {

constexpr std::int64_t kPastATile = 67;

/// Well past the tuned size and any one block, or just past it if that would be slow to check. An export
/// serves a family up to the largest size that was checked, unless its author vouches for all. Then the check
/// need only fill the GPU several times over, which a slow portable kernel does at a small size.
std::int64_t larger_size(const Description& family, double tuned_bytes, bool is_slow) {
  constexpr double kMostBytes = 1 << 30, kAmpleBytes = 1 << 29, kAmpleFlops = 1e11;
  const auto size = static_cast<double>(family.size);
  const auto size_for = [size](double most, double tuned) { return size * most / std::max(tuned, 1.0); };
  double wanted = 4099;
  if (family.any_size)
    wanted = std::min({wanted, size_for(kAmpleBytes, tuned_bytes), size_for(kAmpleFlops, family.flops)});
  if (is_slow) wanted = kPastATile;
  const double affordable = std::max(size_for(kMostBytes, tuned_bytes), size * 17 / 16 + 1);
  return static_cast<std::int64_t>(std::min({std::max(2 * size + 3, wanted), affordable, 0x1p62}));
}

constexpr std::int64_t kFarthestStep = 4096;

class RangeChecker {
 public:
  RangeChecker(Stage& stage, const Placing* portable, double portable_us)
      : stage_(stage), device_(stage.rig().device()), portable_(portable) {
    constexpr double kSlowUs = 1000;
    if (portable != nullptr && family_of(*portable).any_size && portable_us > kSlowUs) slow_ = portable;
  }

  RangeFindings run(const std::vector<Placing*>& placings) && {
    for (Placing* placing : placings) check_alignment(*placing);
    const Description& first = stage_.problem().families.front();
    if (first.dynamic && first.is_tied_to_size()) {
      note(fmt::format(
          "the files are for {} = {} alone, so no other size was checked, and an export serves none",
          *first.dynamic, first.size));
    } else if (first.dynamic) {
      check_sizes(placings);
      if (first.length) note_all(check_lengths(stage_, placings, findings_));
    }
    return std::move(findings_);
  }

 private:
  const Description& family_of(const Placing& placing) const {
    return *stage_.problem().find_family(placing.candidate->family);
  }

  void note(const std::string& text) { add_once(findings_.notes, text); }

  void note_all(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) note(text);
  }

  void blame(const Placing& placing, const std::string& occasion, const CandidateFault& fault) {
    findings_.faults.try_emplace(&placing, fault.status(), occasion + ": " + fault.what());
  }

  // It takes many runs, and so a slow kernel makes them at a small size.
  std::int64_t size_for_alignment(const Placing& placing) try {
    constexpr std::int64_t kSmall = 3;
    const Description& first = stage_.problem().families.front();
    if (&placing != slow_ || !first.dynamic || first.is_tied_to_size() || first.size < kSmall ||
        !claims_size(stage_, *placing.candidate, kSmall) || !stage_.can_check_at(kSmall))
      return first.size;
    stage_.load(kSmall);
    return kSmall;
  } catch (const ProblemFailure&) {
    return stage_.tuned_size();
  }

  void check_alignment(Placing& placing) {
    const bool is_portable = &placing == portable_;
    const auto claimed = family_of(placing).claimed_alignment(placing.candidate->values);
    const std::int64_t alignment = claimed.value_or(is_portable ? 1 : kUsualAlignment);
    const auto held = device_.hold(Activity::checks);
    try {
      const Entrant entrant = stage_.enter(*placing.candidate, size_for_alignment(placing));
      if (alignment < kBufferAlignment) check_entrant_at(alignment, entrant, placing, claimed || is_portable);
    } catch (const CandidateFault& fault) {
      blame(placing, "at the tuned size", fault);
    }
    device_.clear();
  }

  void check_entrant_at(std::int64_t alignment, const Entrant& entrant, Placing& placing, bool is_claimed) {
    try {
      device_.check_alignment(entrant.id, alignment);
      placing.alignment = alignment;
    } catch (const CandidateFault& fault) {
      if (is_claimed)
        return blame(placing, fmt::format("at alignment = {}, which it claims to serve", alignment), fault);
      note(fmt::format("{} fails on buffers aligned to {} bytes, so an export asks for {}",
                       placing.candidate->text(), alignment, kBufferAlignment));
    }
  }

  /// The nearest sizes that `suits` accepts to: the least, one just past a tile of 64, the one below the
  /// tuned size, and a larger one.
  template <class Suits>
  std::set<std::int64_t> edge_sizes(const Placing& placing, const Suits& suits) const {
    const std::int64_t tuned = stage_.tuned_size();
    const bool is_slow = &placing == slow_;
    const std::int64_t larger = larger_size(family_of(placing), stage_.workload().device_bytes(), is_slow);
    const std::array<std::pair<std::int64_t, std::int64_t>, 4> searches{
        {{1, 1}, {kPastATile, 1}, {is_slow ? 1 : tuned - 1, -1}, {larger, -1}}};
    std::set<std::int64_t> sizes;
    for (const auto& [from, step] : searches) {
      for (std::int64_t size = from; size >= 1 && std::abs(size - from) <= kFarthestStep; size += step) {
        if (!suits(size)) continue;
        if (size != tuned) sizes.insert(size);
        break;
      }
    }
    if (sizes.empty() || *sizes.begin() > 1 + kFarthestStep) {
      const std::int64_t least = least_size(suits);
      for (const std::int64_t size : {least, tuned - least}) {
        if (size >= least && size != tuned && suits(size)) sizes.insert(size);
      }
    }
    return sizes;
  }

  /// For rules that ask for large multiples, or for a large least size. It may miss a smaller one.
  template <class Suits>
  std::int64_t least_size(const Suits& suits) const {
    constexpr std::int64_t kMostParts = 1 << 16;
    const std::int64_t tuned = stage_.tuned_size();
    std::int64_t least = tuned;
    for (std::int64_t parts = 2; parts <= std::min(tuned, kMostParts); ++parts) {
      if (tuned % parts == 0 && suits(tuned / parts)) least = tuned / parts;
    }
    for (std::int64_t low = 0; least - low > 1;) {
      std::int64_t size = low + (least - low) / 2;
      const std::int64_t middle = size, end = std::min(middle + kFarthestStep, least);
      while (size < end && !suits(size)) ++size;
      if (size < end) least = size;
      if (size == end) low = middle;
    }
    return least;
  }

  void check_sizes(const std::vector<Placing*>& placings) {
    std::map<std::int64_t, std::vector<Placing*>> due;  // By size, since each size has a reference to run.
    for (Placing* placing : placings) {
      const std::set<std::int64_t> sizes = edge_sizes(
          *placing, [&](std::int64_t size) { return claims_size(stage_, *placing->candidate, size); });
      placing->serves_other_sizes = true;
      placing->largest_size = stage_.tuned_size();
      const std::int64_t least = std::min(sizes.empty() ? INT64_MAX : *sizes.begin(), stage_.tuned_size());
      if (least > 1 + kFarthestStep) placing->least_size = least;  // Up to there, each size was asked about.
      placing->serves_larger_sizes = !sizes.empty() && *sizes.rbegin() > stage_.tuned_size();
      for (const std::int64_t size : sizes) {
        if (!stage_.can_check_at(size))
          leave_unchecked(*placing, size, "`valid_when` rules the reference out there");
      }
      const auto checkable = [&](std::int64_t size) {
        return claims_size(stage_, *placing->candidate, size) && stage_.can_check_at(size);
      };
      for (const std::int64_t size : edge_sizes(*placing, checkable)) due[size].push_back(placing);
    }
    for (const auto& [size, waiting] : due) {
      const auto held = device_.hold(Activity::checks);
      for (Placing* placing : waiting) {
        if (!findings_.faults.contains(placing)) check_at(size, *placing);
      }
    }
    for (Placing* placing : placings) placing->serves_other_sizes &= !is_disputed_;
    std::vector<Placing*> climbers = placings;
    std::erase_if(climbers, [this](const Placing* placing) {
      const Description& family = family_of(*placing);
      return findings_.faults.contains(placing) || family.any_size || family.set_up_follows_size() ||
             !placing->serves_other_sizes || unchecked_.contains(placing);
    });
    const auto held = device_.hold(Activity::checks);
    note_all(climb_sizes(stage_, climbers));
  }

  void leave_unchecked(Placing& placing, std::int64_t size, const std::string& why) {
    (size > stage_.tuned_size() ? placing.serves_larger_sizes : placing.serves_other_sizes) = false;
    unchecked_.insert(&placing);
    note(fmt::format("not checked {}: {}", at(size), why));
  }

  void check_at(std::int64_t size, Placing& placing) {
    try {
      stage_.enter(*placing.candidate, size);
      placing.largest_size = std::max(*placing.largest_size, size);
    } catch (const ProblemFailure& failure) {
      leave_unchecked(placing, size, failure.what());
    } catch (const CandidateFault& fault) {
      // The deadline and the memory were only enough for the tuned size.
      const bool too_large = fault.status() == Status::timed_out || is_out_of_memory(fault.what());
      if (size > stage_.tuned_size() && too_large) {
        leave_unchecked(placing, size, fault.what());
      } else if (fault.status() == Status::wrong && family_of(placing).evidence == Evidence::each_other) {
        if (!std::exchange(is_disputed_, true))  // The stand-in may be the one that is wrong here.
          note(fmt::format("the candidates differ {}, so an export serves no other size: {}", at(size),
                           fault.what()));
      } else {
        blame(placing, at(size) + ", which `valid_when` allows", fault);
      }
    }
    device_.clear();
  }

  std::string at(std::int64_t size) const {
    return fmt::format("at {} = {}", *stage_.problem().families.front().dynamic, size);
  }

  Stage& stage_;
  RemoteDevice& device_;
  const Placing* portable_;
  const Placing* slow_ = nullptr;  ///< The portable one, if it is slow and its author vouches for all sizes.
  RangeFindings findings_;
  bool is_disputed_ = false;
  std::set<const Placing*> unchecked_;  ///< Those with an edge size that could not be checked.
};

}  // namespace

RangeFindings check_ranges(Stage& stage, const std::vector<Placing*>& placings, const Placing* portable,
                           double portable_us) {
  return RangeChecker(stage, portable, portable_us).run(placings);
}

}  // namespace tilesmith
