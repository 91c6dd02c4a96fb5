#pragma once

#include "models/translate/items.hpp"

namespace tilesmith::importing {

/// The model at other numbers of tokens than its `Items` have. Each is null if that number is not free.
struct OtherCounts {
  const Network* shorter = nullptr;  ///< With fewer new tokens.
  const Network* empty = nullptr;    ///< With as many, and an empty cache.
};

/// An import sees a model at a few numbers of tokens, and those speak for all others only if the model uses
/// the numbers in sums and multiples. Throws an InputError if it does anything else with them, outside the
/// shapes of tensors and causal masks.
void require_linear_counts(const Items& items, const OtherCounts& others);

}  // namespace tilesmith::importing
