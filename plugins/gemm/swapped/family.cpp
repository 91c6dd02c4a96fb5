#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {
namespace swapped {
namespace {

using namespace plugin::hopper;

Product transposed_product(const Problem& p) {
  Product product{p};
  std::swap(product.m, product.n);
  return product;
}

/// A tiling of the transposed product, in the terms of C.
Table start_from(const Table& tiling) {
  const bool ping_pong = value_of<bool>(tiling, "PING_PONG");
  const std::int64_t width = value_of(tiling, "BLOCK_M");
  return {{"BLOCK_N", width},
          {"CONSUMERS", value_of(tiling, "CONSUMERS")},
          {"PING_PONG", ping_pong},
          {"BLOCK_M", value_of(tiling, "BLOCK_N")},
          {"CLUSTER_M", std::gcd(value_of(tiling, "CLUSTER_N"), width / 32)},
          {"CLUSTER_N", value_of(tiling, "CLUSTER_M")},
          {"SPLITS", value_of(tiling, "SPLITS")},
          {"LAG", value_of(tiling, "LAG")}};
}

/// A thread has two sets of fragments beside its sums.
bool fits_registers(const Table& start) {
  const std::int64_t consumers = value_of(start, "CONSUMERS");
  const std::int64_t slabs =
      value_of(start, "BLOCK_N") / 64 / (value_of<bool>(start, "PING_PONG") ? 1 : consumers);
  return slabs * (value_of(start, "BLOCK_M") / 2 + 32) <= (consumers < 3 ? 200 : 128);
}

std::vector<Rule> constraints() {
  return {
      {"device_arch == 90", "only Hopper has wgmma"},
      {"CONSUMERS == 2 or not PING_PONG", "two consumers take turns"},
      {"BLOCK_N in [64 * tile_sharers, 128 * tile_sharers]",
       "a consumer takes one or two slabs of 64 columns"},
      {"sum_registers <= (200 if CONSUMERS < 3 else 128)",
       "a thread's sums and fragments must fit in its registers"},
      {"CLUSTER_M <= ceil_div(m, BLOCK_M) and CLUSTER_N <= ceil_div(n, BLOCK_N)",
       "a cluster should lie within C"},
      {"BLOCK_M % (8 * CLUSTER_N) == 0 and BLOCK_N % (32 * CLUSTER_M) == 0",
       "each block loads whole patterns of the swizzle"},
      {"cluster_size <= 4", "larger clusters leave too many SMs idle"},
      {"SPLITS == 1 or (cluster_tiles * cluster_size <= device_sms and not PING_PONG)",
       "the tiles alone keep the GPU busy"},
      {"(SPLITS - 1) * steps * BLOCK_K < k", "every piece of k should have terms"},
      {"ring_stages >= min(3, max(steps, 2))", "three stages must fit in shared memory"},
      {"LAG == 0 or (tile_sharers > 1 and SPLITS == 1 and LAG < ring_stages and LAG < steps)",
       "a consumer can only lag behind another on the same tile, by less than a ring and less than a sum"},
  };
}

std::optional<Family> describe(const Problem& p) {
  const Product product = transposed_product(p);
  Options options = options_of(product);
  options.heights = up_to_covering({64, 128, 192, 256}, p.n);
  options.splits = {1, 2, 3, 4};
  options.stores = {"tma"};  // As the cost model sees it: whole sectors, at any m.
  options.can_stage_operand = false;

  Family family = {
      .name = "swapped",
      .params = {param("BLOCK_N", options.heights),
                 {"CONSUMERS", {1, 2, 3}},
                 {"PING_PONG", {false, true}},
                 param("BLOCK_M", options.widths),
                 {"CLUSTER_M", {1, 2, 4}},
                 {"CLUSTER_N", {1, 2, 4}},
                 param("SPLITS", options.splits),
                 {"LAG", {0, 1, 2, 3}}},
      .let = {{"PARTS", 1},
              {"sum_registers", "BLOCK_N // 64 // tile_sharers * (BLOCK_M // 2 + 32)"},
              {"stage_bytes", with_barriers(slice_bytes<Formula>("BLOCK_M", "BLOCK_N", true, 1)).text}},
      .macros =
          {{"BLOCK_K", options.line_terms},
           {"PERSISTENT", "SPLITS == 1"},
           {"ring_stages",
            "min((device_shared_memory - other_bytes) // stage_bytes, 16 if PERSISTENT else max(steps, 2))"}},
      .constraints = constraints(),
      .valid_when = {{"alignment >= 16", "TMA needs it"}, numbered_in_32_bits()},
      .scratch = {finish_argument(p),
                  {.name = "a_map", .tensor_map = map_of_a(product, "a")},
                  {.name = "b_map",
                   .tensor_map = TensorMap{.buffer = "b", .box = {1, 32, 32}, .swizzle = 128, .tf32 = true}}},
      .launches = {product_launch("gemm_swapped", {"m", "a_map", "b_map", "finish", "c"}, p.overlap)},
  };
  add_schedule(family, product);
  add_layout(family, "ring_stages * (stage_bytes - 16)", {0, "BLOCK_N", "BLOCK_M", "SPLITS"});
  for (const Table& tiling : choose_starts(product, options, p.gpu, {.most = 16, .most_of_a_kind = 2})) {
    const Table start = start_from(tiling);
    if (fits_registers(start) && std::ranges::count(family.start, start) == 0) family.start.push_back(start);
  }
  return family.start.empty() ? std::nullopt : std::optional(family);
}

}  // namespace
}  // namespace swapped

std::optional<Family> swapped_family(const Problem& p) {
  // Weights are better repacked once.
  const bool is_offered = p.dtype == DType::tf32 && !p.transpose_a && !p.transpose_b && !p.weights;
  return is_offered && p.k % 4 == 0 && p.n % 4 == 0 ? swapped::describe(p) : std::nullopt;
}

}  // namespace tilesmith::plugin::gemm
