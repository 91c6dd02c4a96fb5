#pragma once

// The results of other tuners. Their files name no problem and no family.

#include <optional>

#include "core/config/field.hpp"
#include "search/replay/recording.hpp"

namespace tilesmith {

struct ForeignResults {
  std::string device;  ///< Empty if the file does not say.
  std::vector<Trial> trials;
};

/// The microseconds in a unit that T4 or KTT names.
double read_time_unit(const Field& unit);

/// Nothing unless this is a Kernel Tuner cache or KTT's output.
std::optional<ForeignResults> read_other_tuner(const Field& root);

/// An interrupted Kernel Tuner leaves its cache open after an entry. This closes such a text, and leaves any
/// other.
std::string with_cache_closed(std::string text);

}  // namespace tilesmith
