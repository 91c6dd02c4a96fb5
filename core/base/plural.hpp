#pragma once

#include <string>
#include <string_view>

namespace tilesmith {

/// The words that follow `count`: `one` after 1, and otherwise `many`, or else `one` with an "s".
std::string plural(auto count, std::string_view one, std::string_view many = {}) {
  if (count == 1) return std::string(one);
  return many.empty() ? std::string(one) + 's' : std::string(many);
}

/// "1 step", "3 launches"
std::string counted(auto count, std::string_view one, std::string_view many = {}) {
  return std::to_string(count) + ' ' + plural(count, one, many);
}

}  // namespace tilesmith
