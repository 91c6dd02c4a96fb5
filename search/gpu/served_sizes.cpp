#include "search/gpu/served_sizes.hpp"

namespace tilesmith {

ServedSizes served_sizes(const Description& family, const Placing& placing) {
  if (!placing.serves_other_sizes || family.set_up_follows_size()) return ServedSizes::tuned_only;
  return placing.serves_larger_sizes ? ServedSizes::any : ServedSizes::up_to_tuned;
}

// It must refuse a run of vast sizes, and a vast multiple.
bool bounds_size(const Description& family, const Placing& placing) {
  constexpr std::int64_t kVast = std::int64_t{1} << 48, kRun = 4096;
  const auto allows = [&](std::int64_t size) { return family.is_valid_at(placing.candidate->values, size); };
  for (std::int64_t size = kVast; size < kVast + kRun; ++size) {
    if (allows(size)) return false;
  }
  return !allows(round_up(kVast, family.size));
}

}  // namespace tilesmith
