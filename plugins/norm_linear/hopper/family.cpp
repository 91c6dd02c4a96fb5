// The families `wgmma` and `folded`, which share their product.
#include <numeric>

#include "norm_linear_families.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"

namespace tilesmith::plugin::norm_linear {
namespace {

constexpr std::int64_t channels_of_a_warp = 1024, most_channels = 16 * channels_of_a_warp;

/// After the product's shared memory, `folded` keeps the factors of two tiles' rows.
constexpr std::int64_t factor_bytes = sizeof(float) * 2 * 64;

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
  if (folds) product.spare_warps = p.keeps_norm ? "2 + MOMENT_WARPS" : "MOMENT_WARPS";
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

/// Adds the choices of who finds the rows' moments, and how often.
void add_moments(Family& family, const Problem& p, const hopper::Product& product) {
  constexpr std::int64_t tall_band = 64;
  std::ranges::find(family.params, "BAND", &Param::name)->values.emplace_back(tall_band);
  family.params.push_back({"MOMENT_WARPS", {0, 8}});
  family.constraints.push_back({"MOMENT_WARPS == 0 or (BLOCK_M <= 64 and CONSUMERS == 1 and BLOCK_N <= 128)",
                                "more warps leave registers only for one small consumer"});
  for (Table& start : family.start) {
    const auto of = [&](const char* name) { return value_of(start, name); };
    const bool is_small = of("BLOCK_M") <= 64 && of("BLOCK_N") <= 128;
    const std::int64_t rows = ceil_div(p.batch, of("BLOCK_M") * of("CLUSTER_M"));
    const std::int64_t tiles = rows * of("CLUSTER_M") * ceil_div(product.n, of("BLOCK_N"));
    if (rows > 8 && tiles > p.gpu.sms)
      std::ranges::find(start, "BAND", &Table::value_type::first)->second = tall_band;
    start.emplace_back("MOMENT_WARPS", is_small && (p.keeps_norm || p.is_rms) ? 8 : 0);
  }
}

void add_folded_launch(Family& family, const Problem& p, const hopper::Product& product, bool has_map_of_y) {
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
  family.launches.front().shared_memory = fmt::format("shared_bytes + {}", factor_bytes);
}

std::optional<Family> describe_product(const Problem& p, bool folds) {
  if (p.channels % 8 != 0 || p.channels > most_channels) return std::nullopt;
  const hopper::Product product = product_of(p, folds);
  hopper::Options options = hopper::options_of(product);
  if (p.has_pairs()) options.stores = {"direct"};
  if (folds) options.splits = {1};
  options.starts_ping_pong =
      !folds;  // Its consumer would leave the tensor cores idle while it reads its rows.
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
  hopper::add_shared_memory(family, product, options,
                            fmt::format("device_shared_memory - {}", folds ? factor_bytes : 0));
  add_packing(family, p, product);
  if (folds) {
    add_moments(family, p, product);
    add_folded_launch(family, p, product, options.stores.front() == "tma");
  } else {
    add_two_launches(family, p, product);
  }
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
