#pragma once

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin::attention {

template <class Number>
struct Limit {
  Number value, most;
  const char* why;
};

/// A family's sizes and limits: as formulas for its description, or as numbers to rank its start candidates.
template <class Number>
struct Layout {
  NamedSizes<Number> macros, lets;
  std::vector<Limit<Number>> limits;
};

inline bool is_within_limits(const Layout<std::int64_t>& layout) {
  return std::ranges::all_of(layout.limits, [](const auto& limit) { return limit.value <= limit.most; });
}

inline void add_layout(Family& family, const Layout<Formula>& layout) {
  append(family.macros, layout.macros.macros);
  append(family.let, layout.lets.macros);
  for (const auto& [value, most, why] : layout.limits)
    family.constraints.push_back({value.text + " <= " + most.text, why});
}

}  // namespace tilesmith::plugin::attention
