#include "plugins/gemm/quantised/packing.hpp"

#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::gemm::quantised {

bool suits_tensor_cores(const Problem& p) {
  return size_of(p.dtype) == 2 && (p.group_size >= 8 || p.groups() == 1);
}

bool gathers_a(const Problem& p) {
  return p.has_g_idx || p.k % 8 != 0 || padded_terms(p) != p.k;
}

std::int64_t longest_span(const Problem& p) {
  return p.groups() == 1 ? 256 : std::gcd(round_up(p.group_size, 16), 256);
}

std::int64_t padded_terms(const Problem& p) {
  return p.k + (p.has_g_idx ? 0 : (p.groups() - 1) * (round_up(p.group_size, 16) - p.group_size));
}

Sizes step_sizes(const Problem& p) {
  return up_to_covering({64, 128, 256}, padded_terms(p));
}

void add_packing(Family& family, const Problem& p) {
  family.let.emplace_back("fewest_steps", fmt::format("ceil_div({}, BLOCK_K)", padded_terms(p)));
  const Formula most_terms =
      padded_terms(p) + (p.has_g_idx ? p.groups() * (Formula("span") - 1) : Formula(0));
  append(family.macros, {{"span", fmt::format("min(BLOCK_K, {})", longest_span(p))},
                         {"most_terms", round_up(most_terms, "BLOCK_K").text},
                         {"run_bytes", run_bytes<Formula>(p, "BLOCK_N", "BLOCK_K").text},
                         {"gathers_a", gathers_a(p)}});
  if (p.has_g_idx) {
    append(family.scratch, {{.name = "padded_sizes", .type = "i32", .shape = {p.groups()}, .role = "packed"},
                            {.name = "order", .type = "i32", .shape = {"most_terms + 1"}, .role = "packed"}});
    for (const char* entry : {"measure_groups", "order_terms"}) {
      family.prepare.push_back(
          {.entry = entry, .grid = {p.groups()}, .block = {32}, .args = {"g_idx", "padded_sizes", "order"}});
    }
  } else {
    family.scratch.push_back(null_pointer("order"));
  }
  family.let.emplace_back("runs", "ceil_div(n, BLOCK_N) * (most_terms // BLOCK_K)");
  family.scratch.push_back(
      {.name = "packed", .type = "u8", .shape = {"runs", "run_bytes"}, .role = "packed"});
  family.prepare.push_back(
      strided_launch("pack_weights", "256 * runs", {"b", "scales", "zeros", "g_idx", "order", "packed"}));
  if (!gathers_a(p)) return;

  family.scratch.push_back(
      {.name = "a_copy", .type = storage_of(p.dtype), .shape = {1, "m", "most_terms"}, .role = "workspace"});
  family.launches.push_back(strided_launch("gather_a", "m * most_terms // 8", {"m", "a", "order", "a_copy"}));
  family.launches.back().overlap = overlap_if(p.overlap);
}

}  // namespace tilesmith::plugin::gemm::quantised
