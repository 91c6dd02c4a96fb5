#include <numeric>

#include "norm_linear_families.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"

namespace tilesmith::plugin::norm_linear {
namespace {

/// It has a column for each sum, in whole runs of pairs.
hopper::Product product_of(const Problem& p) {
  hopper::Product product{};
  product.dtype = product.out_dtype = p.dtype;
  product.m = p.batch;
  product.n = round_up(2 * p.pairs(), 64);
  product.k = p.channels;
  product.batch_count = 1;
  product.transpose_b = product.bias = product.b.is_padded = product.preloads_b = true;
  product.activation = p.activation;
  return product;
}

void add_packing(Family& family, const Problem& p, const hopper::Product& product) {
  const std::int64_t pitch = round_up(p.channels, 64);
  const std::string second = p.is_gated ? "up" : "linear";
  append(family.scratch,
         {{.name = "packed_w", .type = storage_of(p.dtype), .shape = {1, product.n, pitch}, .role = "packed"},
          {.name = "packed_bias", .type = storage_of(p.dtype), .shape = {product.n}, .role = "packed"}});
  family.prepare = {strided_launch(
      "norm_linear_pack", std::to_string(product.n * pitch),
      {"linear_w", "linear_bias", second + "_w", second + "_bias", "packed_w", "packed_bias"})};
}

void add_launches(Family& family, const Problem& p, const hopper::Product& product) {
  if (!p.keeps_norm)
    family.scratch.push_back(
        {.name = "h", .type = storage_of(p.dtype), .shape = {"batch", p.channels}, .role = "workspace"});
  TensorMap rows = hopper::map_of_a(product, "h");
  rows.box.erase(rows.box.begin());
  append(family.scratch, {{.name = "h_map", .tensor_map = rows},
                          {.name = "w_map", .tensor_map = hopper::map_of_b(product, "packed_w")}});
  family.launches = {
      {.entry = "norm_linear_rows",
       .grid = {"batch"},
       .block = {"32 * norm_warps"},
       .args = {"x", "scale", "bias", "h"},
       .overlap = overlap_if(p.overlap)},
      hopper::product_launch("norm_linear_wgmma",
                             {"batch", "h_map", "w_map", "packed_w", "packed_bias",
                              buffer_if(!p.is_gated, "cos"), buffer_if(!p.is_gated, "sin"), "y"},
                             /*overlap=*/true)};
}

}  // namespace

std::optional<Family> wgmma_family(const Problem& p) {
  constexpr std::int64_t channels_of_a_warp = 1024, most_channels = 16 * channels_of_a_warp;
  // Without pairs, a `norm` and a `gemm` do the same.
  if ((!p.is_gated && p.rotated == 0) || p.channels % 8 != 0 || p.channels > most_channels)
    return std::nullopt;
  const hopper::Product product = product_of(p);
  hopper::Options options = hopper::options_of(product);
  options.stores = {"direct"};
  const auto starts = hopper::choose_starts(product, options, p.gpu, {.most = 16, .most_of_a_kind = 2});
  if (starts.empty()) return std::nullopt;

  const std::int64_t longest_run = std::gcd(p.is_gated ? p.filters : p.head_size / 2, 8);
  Family family = {
      .name = "wgmma",
      .params = hopper::parameters(product, options),
      .let = {{"m", "batch"}, {"batch_count", 1}},
      .macros = {{"n", product.n},
                 {"k", product.k},
                 {"pairs", p.pairs()},
                 {"norm_warps", ceil_div(p.channels, channels_of_a_warp)},
                 {"vector", fmt::format("min({}, 8 if BLOCK_N % 64 == 0 else 4 if BLOCK_N % 32 == 0 else 2)",
                                        longest_run)}},
      .constraints = hopper::constraints(starts),
      .valid_when = {{"alignment >= 16", "TMA needs it"}, hopper::numbered_in_32_bits()},
      .start = starts,
      .scratch = {null_pointer("nothing")}};
  hopper::add_tiling(family, product);
  hopper::add_shared_memory(family, product, options);
  add_packing(family, p, product);
  add_launches(family, p, product);
  return family;
}

}  // namespace tilesmith::plugin::norm_linear
