#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {

std::optional<Family> interleave_family(const Problem& p) {
  const Sizes& shape = p.merged.shape;
  const auto crossing = crossing_of(p.merged);
  if (p.integers || !crossing || crossing->axis + 2 != shape.size() || shape.back() > 8) return std::nullopt;
  const std::int64_t widest = widest_packet(p.dtype, shape[crossing->axis]);
  const Sizes vectors = widest == 8 ? Sizes{4, 8} : Sizes{widest};

  Family family = fast_family(p, "interleave");
  family.params = {param("VECTOR", vectors), {"STAGED", {false, true}}};
  family.macros = {{"threads", 128}};
  family.let = {{"blocks", fmt::format("ceil_div(batch * {} // VECTOR, threads)", p.item() / shape.back())}};
  family.start = {{{"VECTOR", widest}, {"STAGED", true}}, {{"VECTOR", vectors.front()}, {"STAGED", false}}};
  return family;
}

}  // namespace tilesmith::plugin::pointwise
