#pragma once

#include "core/kernel/description.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

/// A condition on the size or the alignment of a call.
struct Need {
  Residual condition;
  std::optional<std::string>
      text;  ///< For people, in place of the condition. Empty if it tells them nothing.
};

/// What a call decides: the alignment, and any dynamic sizes, which are called `size` and `length`.
Unknowns unknowns_of(const Description& family, const std::string& size,
                     const std::string& length = "length");

/// The calls that a winner may serve: those that its `valid_when` allows, and that its checks speak for.
std::vector<Need> needs_of(const Description& family, const Placing& placing, bool is_from_plugin,
                           const std::string& size, const std::string& length = "length");

/// Whether `valid_when` sets a limit, unlike `n % 4 == 0`. Without one, a user's kernel may index with int.
bool bounds_size(const Description& family, const Placing& placing);

}  // namespace tilesmith
