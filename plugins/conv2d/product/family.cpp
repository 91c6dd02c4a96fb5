#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {
namespace product {
namespace {

std::int64_t plane_of(const Problem& p) {
  return p.out_height() * p.out_width();
}

bool fits(const Problem& p) {
  constexpr std::int64_t narrowest_tile = 16;
  // The right operand of f32 is split in advance, so it must be the weights.
  return (p.dtype != DType::f32 || (p.on_tensor_cores && p.nhwc)) && p.groups == 1 && !p.pooled() &&
         p.has_small_images() && (p.nhwc || plane_of(p) >= narrowest_tile);
}

bool is_pointwise(const Window& filter) {
  return filter.is_identity() && filter.pad_before == 0 && filter.pad_after == 0;
}

/// In NCHW, each image is then a matrix of channels by pixels, which TMA can address and wgmma can transpose.
/// NHWC is left to `halo`, except in f32, where it would split each input for a single use.
bool reads_in_place(const Problem& p) {
  if (!is_pointwise(p.filter_y) || !is_pointwise(p.filter_x) || p.nhwc != p.x_nhwc) return false;
  return p.nhwc ? p.dtype == DType::f32 && p.channels % widest_packet(p.dtype) == 0
                : size_of(p.dtype) == 2 && plane_of(p) % widest_packet(p.dtype) == 0;
}

/// The copy pays if `halo` would make one too or does not fit, and if it is not much larger than x.
bool pays_to_unfold(const Problem& p) {
  constexpr std::int64_t longest_tma_step = 8, most_growth = 4, fewest_filters = 48;
  const Window &down = p.filter_y, &across = p.filter_x;
  const bool halo_reads_in_place = p.x_nhwc && p.channels % widest_packet(p.dtype) == 0 &&
                                   std::max(down.stride, across.stride) <= longest_tma_step;
  return !halo_reads_in_place && p.filters >= fewest_filters &&
         real(down.size * across.size) <= most_growth * real(down.stride * across.stride);
}

/// The terms follow the layout of x, and TMA needs rows of whole packets.
bool packs_weights(const Problem& p) {
  const bool is_reordered = p.nhwc != p.x_nhwc && p.filter_y.size * p.filter_x.size > 1;
  return is_reordered || p.dtype == DType::f32 || p.sum_length() % widest_packet(p.dtype) != 0;
}

/// As product.cuh has it.
hopper::Product product_of(const Problem& p, bool unfolds) {
  hopper::Product product{{.dtype = p.dtype,
                           .out_dtype = p.out_dtype,
                           .m = p.nhwc ? p.batch * plane_of(p) : p.filters,
                           .n = p.nhwc ? p.filters : plane_of(p),
                           .k = p.sum_length(),
                           .batch_count = p.nhwc ? 1 : p.batch,
                           .bias = p.bias,
                           .activation = p.activation,
                           .epilogue = p.epilogue}};
  (p.nhwc ? product.a : product.b) = {.is_k_major = unfolds || p.nhwc, .is_padded = unfolds};
  (p.nhwc ? product.b : product.a) = {.is_padded = packs_weights(p)};
  product.preloads_b = p.nhwc;
  return product;
}

void add_unfolding(Family& family, const Problem& p) {
  Problem in_order_of_x = p;
  in_order_of_x.nhwc = p.x_nhwc;
  family.macros.emplace_back("unfolded_vector", widest_packet(p.dtype, in_order_of_x.neighbouring_terms()));
  family.let.emplace_back("unfolding_blocks",
                          "ceil_div(ceil_div(batch * out_h * out_w, 16) * term_lines, 8)");
  family.valid_when.push_back({"batch * out_h * out_w < 2**30 and unfolding_blocks < 2**28",
                               "the pixels and the warps that unfold them are numbered in 32 bits"});
  family.scratch.push_back({.name = "unfolded",
                            .type = storage_of(p.dtype),
                            .shape = {"batch_count", p.nhwc ? "m" : "n", "padded_terms"},
                            .role = "workspace"});
  family.launches.push_back({.entry = "conv2d_unfold",
                             .grid = {"unfolding_blocks"},
                             .block = {256},
                             .args = {"batch", "x", "unfolded"},
                             .overlap = p.overlap});
}

void add_packing(Family& family, const Problem& p, std::int64_t padded_terms) {
  family.scratch.push_back({.name = "packed",
                            .type = storage_of(p.dtype),
                            .shape = {"filters", "packed_terms"},
                            .role = "packed"});
  family.prepare.push_back(strided_launch(fmt::format("conv2d_pack_terms<{}>", padded_terms),
                                          "filters * padded_terms", {"w", "packed"}));
}

void add_product(Family& family, const Problem& p, const hopper::Product& product,
                 const hopper::Options& options, bool unfolds) {
  const auto add_map = [&family](const std::string& name, TensorMap map, std::vector<Expr> shape) {
    map.shape = std::move(shape);
    map.box.erase(map.box.begin(), map.box.end() - std::ssize(map.shape));
    family.scratch.push_back({.name = name, .tensor_map = map});
    return name;
  };
  const std::string inputs = unfolds ? "unfolded" : "x", weights = packs_weights(p) ? "packed" : "w";
  const Expr weight_terms = packs_weights(p) ? "packed_terms" : "k";
  if (p.nhwc) {
    add_map("a_map", hopper::map_of_a(product, inputs), {1, "m", unfolds ? "padded_terms" : "k"});
    add_map("b_map", hopper::map_of_b(product, weights), {1, "n", weight_terms});
  } else {
    add_map("a_map", hopper::map_of_a(product, weights), {"m", weight_terms});
    add_map("b_map", hopper::map_of_b(product, inputs),
            unfolds ? std::vector<Expr>{"batch", "n", "padded_terms"} : std::vector<Expr>{"batch", "k", "n"});
  }
  const auto add_output_map = [&](const std::string& name, const std::string& buffer) {
    return add_map(name, hopper::map_of_c(buffer), {"batch_count", "m", "n"});
  };
  const bool has_map_of_c = options.stores.front() == "tma";
  std::vector<std::string> args = {"batch",
                                   "a_map",
                                   "b_map",
                                   inputs,
                                   product.has_pairs() ? "w"
                                   : p.nhwc            ? weights
                                                       : inputs,
                                   p.epilogue.argument(),
                                   "y"};
  args.push_back(has_map_of_c ? add_output_map("c_map", "y") : "y");
  args.push_back(options.can_stage_operand ? add_output_map("operand_map", p.epilogue.staged_name()) : "y");
  append(family.macros, {{"has_map_of_c", has_map_of_c}, {"has_map_of_operand", options.can_stage_operand}});
  family.launches.push_back(hopper::product_launch("conv2d_product", args, unfolds || p.overlap));
}

/// Of `conv2d/<name>/kernel.cu`, which is built on product.cuh.
std::optional<Family> describe(const Problem& p, const std::string& name, bool unfolds) {
  const hopper::Product product = product_of(p, unfolds);
  const hopper::Options options = hopper::options_of(product);
  const auto starts = hopper::choose_starts(product, options, p.gpu, {.most = 24, .most_of_a_kind = 2});
  if (starts.empty()) return std::nullopt;

  const std::int64_t lines = ceil_div(product.k, options.line_terms);
  Family family = {.name = name,
                   .params = hopper::parameters(product, options),
                   .let = {{"m", p.nhwc ? "batch * out_h * out_w" : "filters"},
                           {"n", product.n},
                           {"k", product.k},
                           {"packed_terms", lines * options.line_terms * product.lines_of_b()},
                           {"batch_count", p.nhwc ? Expr{1} : Expr{"batch"}}},
                   .macros = {{"term_lines", lines}, {"padded_terms", lines * options.line_terms}},
                   .constraints = hopper::constraints(starts),
                   .valid_when = {{"alignment >= 16", "TMA needs it"}, hopper::numbered_in_32_bits()},
                   .start = starts};
  hopper::add_tiling(family, product);
  hopper::add_shared_memory(family, product, options);
  if (unfolds) add_unfolding(family, p);
  if (packs_weights(p)) add_packing(family, p, lines * options.line_terms);
  add_product(family, p, product, options, unfolds);
  return family;
}

}  // namespace
}  // namespace product

std::optional<Family> wgmma_family(const Problem& p) {
  if (!product::fits(p) || !product::reads_in_place(p)) return std::nullopt;
  return product::describe(p, "wgmma", /*unfolds=*/false);
}

std::optional<Family> unfolded_family(const Problem& p) {
  if (!product::fits(p) || product::reads_in_place(p) || !product::pays_to_unfold(p)) return std::nullopt;
  return product::describe(p, "unfolded", /*unfolds=*/true);
}

}  // namespace tilesmith::plugin::conv2d
