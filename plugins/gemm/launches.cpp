#include "plugins/gemm/launches.hpp"

#include <fmt/format.h>

namespace tilesmith::plugin::gemm {

Argument finish_argument(const Problem& p) {
  Argument finish = {.name = "finish", .fields = {"scale_a", "scale_b"}};
  append(finish.fields, epilogue_fields(p.epilogue, "bias"));
  return finish;
}

std::vector<std::string> plain_arguments() {
  return {"m", "a", "b", "finish", "c"};
}

Sizes part_counts(const Problem& p) {
  constexpr std::int64_t fewest_terms = 128;
  const std::int64_t tiles = p.batch_count * ceil_div(p.m, 128) * ceil_div(p.n, 256);
  Sizes counts = {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128};
  // Each part's sums are written and read again, which should move at most twice the operands' bytes.
  const double affordable = real((p.m + p.n) * size_of(p.dtype)) / real(p.m) / real(4 * p.n) * real(p.k);
  std::erase_if(counts, [&](std::int64_t count) {
    return count > 2 * p.gpu.sms / tiles || count * fewest_terms > p.k || real(count) > affordable;
  });
  return counts;
}

Argument parts_workspace() {
  return {.name = "parts", .type = "f32", .shape = {"PARTS * batch_count", "m", "n"}, .role = "workspace"};
}

void add_sum_of_parts(Family& family, const Problem& p) {
  family.macros.emplace_back("adders", "8 if PARTS > 16 else 4 if PARTS > 8 else 2 if PARTS > 4 else 1");
  family.let.emplace_back("adding_blocks", fmt::format("ceil_div(batch_count * m * n // {} * adders, 128)",
                                                       widest_packet(DType::f32, p.n)));
  family.valid_when.push_back(
      {"adding_blocks < 2**31", "the blocks that add the parts are numbered along x alone"});
  family.launches.push_back({.entry = "add_parts",
                             .grid = {"adding_blocks"},
                             .block = {128},
                             .args = {"m", "parts", "finish", "c"},
                             .overlap = "device_arch >= 90"});
}

}  // namespace tilesmith::plugin::gemm
