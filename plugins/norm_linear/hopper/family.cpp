// The families `wgmma` and `folded`, which share their product.
#include <numeric>

#include "norm_linear_families.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"

namespace tilesmith::plugin::norm_linear {
namespace {

constexpr std::int64_t channels_of_a_warp = 1024, most_channels = 16 * channels_of_a_warp;

/// It has a column for each sum. Pairs come in whole runs.
hopper::Product product_of(const Problem& p, bool folds) {
  hopper::Product product{};
  product.dtype = product.out_dtype = p.dtype;
  product.m = p.batch;
  product.n = p.has_pairs() ? round_up(2 * p.pairs(), 64) : p.filters;
  product.k = p.channels;
  product.batch_count = 1;
  product.transpose_b = product.bias = product.b.is_padded = product.preloads_b = true;
  product.is_in_chain = p.overlap;
  product.has_spare_warps = folds && p.keeps_norm;
  product.activation = p.activation;
  return product;
}

void add_packing(Family& family, const Problem& p, const hopper::Product& product) {
  const std::int64_t pitch = round_up(p.channels, 64);
  const std::string second = p.is_gated ? "up" : "linear";
  append(family.scratch,
         {{.name = "packed_w", .type = storage_of(p.dtype), .shape = {1, product.n, pitch}, .role = "packed"},
          {.name = "packed_bias", .type = storage_of(p.dtype), .shape = {product.n}, .role = "packed"},
          {.name = "w_map", .tensor_map = hopper::map_of_b(product, "packed_w")}});
  family.prepare = {{.entry = "norm_linear_pack",
                     .grid = {product.n},
                     .block = {32},
                     .args = {"linear_w", "linear_bias", second + "_w", second + "_bias", "scale", "bias",
                              "packed_w", "packed_bias"}}};
}

Argument map_of_rows(const hopper::Product& product, const std::string& buffer) {
  TensorMap rows = hopper::map_of_a(product, buffer);
  rows.box.erase(rows.box.begin());
  return {.name = "rows_map", .tensor_map = rows};
}

std::vector<std::string> product_arguments(const Problem& p) {
  return {"batch",
          "rows_map",
          "w_map",
          "packed_w",
          "packed_bias",
          buffer_if(p.rotated > 0, "cos"),
          buffer_if(p.rotated > 0, "sin"),
          "y"};
}

void add_two_launches(Family& family, const Problem& p, const hopper::Product& product) {
  if (!p.keeps_norm)
    family.scratch.push_back(
        {.name = "h", .type = storage_of(p.dtype), .shape = {"batch", p.channels}, .role = "workspace"});
  family.scratch.push_back(map_of_rows(product, "h"));
  family.macros.emplace_back("norm_warps", ceil_div(p.channels, channels_of_a_warp));
  family.launches = {{.entry = "norm_linear_rows",
                      .grid = {"batch"},
                      .block = {"32 * norm_warps"},
                      .args = {"x", "scale", "bias", "h"},
                      .overlap = overlap_if(p.overlap)},
                     hopper::product_launch("norm_linear_wgmma", product_arguments(p), /*overlap=*/true)};
}

void add_folded_launch(Family& family, const Problem& p, const hopper::Product& product, bool has_map_of_y) {
  std::ranges::find(family.params, "BAND", &Param::name)->values.emplace_back(64);
  family.params.push_back({"MOMENTS_BY_MMA", {false, true}});
  family.params.push_back({"MOMENTS_LATE", {false, true}});
  for (Table& start : family.start) append(start, {{"MOMENTS_BY_MMA", false}, {"MOMENTS_LATE", true}});
  family.macros.emplace_back("has_map_of_y", has_map_of_y);
  family.scratch.push_back(map_of_rows(product, "x"));
  if (has_map_of_y) {
    TensorMap map = hopper::map_of_c("y");
    map.shape = {1, "batch", p.filters};
    family.scratch.push_back({.name = "y_map", .tensor_map = map});
  }
  std::vector<std::string> args = product_arguments(p);
  append(args, {buffer_if(has_map_of_y, "y_map"), "x", "scale", "bias", buffer_if(p.keeps_norm, "h")});
  family.launches = {hopper::product_launch("norm_linear_folded", args, p.overlap)};
}

std::optional<Family> describe_product(const Problem& p, bool folds) {
  if (p.channels % 8 != 0 || p.channels > most_channels) return std::nullopt;
  const hopper::Product product = product_of(p, folds);
  hopper::Options options = hopper::options_of(product);
  if (p.has_pairs()) options.stores = {"direct"};
  if (folds) options.splits = {1};
  const auto starts = hopper::choose_starts(product, options, p.gpu, {.most = 16, .most_of_a_kind = 2});
  if (starts.empty()) return std::nullopt;

  const std::int64_t longest_run = std::gcd(p.is_gated ? p.filters : p.head_size / 2, 8);
  Family family = {
      .name = folds ? "folded" : "wgmma",
      .params = hopper::parameters(product, options),
      .let = {{"m", "batch"}, {"batch_count", 1}},
      .macros = {{"n", product.n},
                 {"k", product.k},
                 {"folds", folds},
                 {"has_pairs", p.has_pairs()},
                 {"pairs", p.pairs()},
                 {"vector", fmt::format("min({}, 8 if BLOCK_N % 64 == 0 else 4 if BLOCK_N % 32 == 0 else 2)",
                                        longest_run)}},
      .constraints = hopper::constraints(starts),
      .valid_when = {{"alignment >= 16", "TMA needs it"}, hopper::numbered_in_32_bits()},
      .start = starts,
      .scratch = {null_pointer("nothing")}};
  hopper::add_tiling(family, product);
  hopper::add_shared_memory(family, product, options);
  add_packing(family, p, product);
  if (folds) {
    add_folded_launch(family, p, product, options.stores.front() == "tma");
  } else {
    add_two_launches(family, p, product);
  }
  hopper::add_lingering(family, family.launches.back(), options);
  return family;
}

}  // namespace

std::optional<Family> wgmma_family(const Problem& p) {
  // Without pairs, a `norm` and a `gemm` do the same.
  return p.has_pairs() ? describe_product(p, /*folds=*/false) : std::nullopt;
}

std::optional<Family> folded_family(const Problem& p) {
  return describe_product(p, /*folds=*/true);
}

}  // namespace tilesmith::plugin::norm_linear
