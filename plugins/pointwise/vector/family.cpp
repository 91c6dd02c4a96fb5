#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {

std::optional<Family> vector_family(const Problem& p) {
  if (p.integers || p.averages) return std::nullopt;
  const std::int64_t widest =
      p.merged.is_per_token && p.merged.shape.size() == 1 ? 1 : widest_packet(p.dtype, p.merged.shape.back());
  const bool fills_gpu = p.batch * p.item() / widest >= 1024 * p.gpu.sms;
  // Half a packet makes more threads of a small layer, and makes a warp's loads of a wider input contiguous.
  const bool has_wider_input = std::ranges::any_of(
      p.merged.inputs, [&](const Input& input) { return !input.weights && input.type.bytes * widest > 16; });
  Sizes vectors = {widest};
  if (widest == 8 && (!fills_gpu || has_wider_input)) vectors.insert(vectors.begin(), 4);
  const Sizes items = !fills_gpu ? Sizes{1, 2} : widest >= 4 ? Sizes{1, 2, 4} : Sizes{2, 4, 8};

  Family family = fast_family(p, "vector");
  family.params = {param("VECTOR", vectors), param("ITEMS", items), param("THREADS", Sizes{128, 256})};
  family.let = {{"threads", "THREADS"},
                {"blocks", fmt::format("ceil_div(batch * {} // VECTOR, THREADS * ITEMS)", p.item_text())}};
  family.constraints = {{fmt::format("THREADS == 256 or ITEMS == {}", items.front()),
                         "a smaller block only helps to spread the work more thinly"}};
  family.start = {{{"VECTOR", widest}, {"ITEMS", items[fills_gpu ? 1 : 0]}, {"THREADS", 256}},
                  {{"VECTOR", vectors.front()}, {"ITEMS", items.front()}, {"THREADS", 128}}};
  return family;
}

}  // namespace tilesmith::plugin::pointwise
