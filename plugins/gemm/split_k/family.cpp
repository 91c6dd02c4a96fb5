#include "plugins/gemm/block.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> split_k_family(const Problem& p) {
  const Sizes counts = part_counts(p);
  if (counts.empty()) return std::nullopt;
  // Enough for two blocks of 64 x 128 on each SM.
  const std::int64_t tiles = p.batch_count * ceil_div(p.m, 64) * ceil_div(p.n, 128);
  const std::int64_t likeliest = up_to_covering(counts, 3 * typical_sms / 2 / tiles).back();

  const bool on_tensor_cores = p.dtype != DType::f32;
  auto family = block_family(p, "split_k", on_tensor_cores ? add_mma_space : add_simt_space, likeliest);
  if (!family) return std::nullopt;
  family->params.push_back(param("PARTS", counts));
  family->constraints.push_back(
      {"(PARTS - 1) * ceil_div(k, PARTS * BLOCK_K) * BLOCK_K < k", "every part of k should have terms"});
  for (Table& start : family->start) {
    const auto slice =
        std::get<std::int64_t>(std::ranges::find(start, "BLOCK_K", &Table::value_type::first)->second);
    Sizes fitting = up_to_covering(counts, likeliest);
    std::erase_if(fitting, [&](std::int64_t parts) {
      return (parts - 1) * round_up(ceil_div(p.k, parts), slice) >= p.k;
    });
    start.emplace_back("PARTS", fitting.back());  // Two parts always fit.
  }
  family->macros.emplace_back("on_tensor_cores", on_tensor_cores);
  family->scratch.push_back(parts_workspace());
  family->launches.front().args.back() = "parts";
  add_sum_of_parts(*family, p);
  return family;
}

}  // namespace tilesmith::plugin::gemm
