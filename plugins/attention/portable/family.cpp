#include "attention_families.hpp"

namespace tilesmith::plugin::attention {

std::optional<Family> portable_family(const Problem& p) {
  // Where tensor cores can do the work, this family is only a fallback, and is not worth a search.
  const bool is_fallback = fits_tensor_cores(p) && p.gpu.arch >= 80;
  const Sizes rows =
      up_to_covering(p.head_size > 256 ? Sizes{1, 2, 4} : Sizes{1, 2, 4, 8}, ceil_div(p.most_length(), 4));
  const Table usual = {{"WARPS", 4}, {"ROWS", rows.back()}};
  Launch launch = p.waiting_launch("attention_portable");
  launch.grid = folded_grid("batch * heads * ceil_div(length, WARPS * ROWS)");
  launch.block = {"32 * WARPS"};
  launch.args = p.pointers();
  launch.args.insert(launch.args.begin(), {"batch", "length"});
  return Family{.name = "portable",
                .params = {param("WARPS", is_fallback ? Sizes{4} : Sizes{4, 8}),
                           param("ROWS", is_fallback ? Sizes{rows.back()} : rows)},
                .start = {usual},
                .portable = usual,
                .launches = {launch}};
}

}  // namespace tilesmith::plugin::attention
