#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/product.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

/// Describes the kernel `conv2d_<name>` in `conv2d/<name>/kernel.cu`, which is built on implicit_gemm.cuh.
std::optional<Family> implicit_gemm_family(const Problem& p, const std::string& name,
                                           AddProductSpace add_space) {
  constexpr std::int64_t tallest_tile = 256;
  const std::int64_t window = p.pool_y.size * p.pool_x.size;
  if (!p.has_small_images() || window > tallest_tile) return std::nullopt;

  // Without packets, x is best read across pixels.
  const std::int64_t input_vector = widest_packet(p.dtype, p.neighbouring_terms());
  const ProductShape shape = {
      .gpu = p.gpu,
      .dtype = p.dtype,
      .rows = p.batch * p.out_height() * p.out_width() * window,
      .columns = p.group_filters(),
      .depth = p.sum_length(),
      .count = p.groups,
      .a = {.k_major = input_vector > 1, .vector = input_vector},
      .b = {.k_major = true, .vector = widest_packet(p.dtype, p.sum_length())},
      .row_group = window,
      .row_major_sums = p.nhwc,
  };
  Family family = {
      .name = name,
      .let = {{"pixel_tiles", "ceil_div(batch * out_h * out_w, BLOCK_M // (pool_h * pool_w))"},
              {"blocks", "pixel_tiles * groups * ceil_div(filters // groups, BLOCK_N)"}},
      .macros = {{"packets_along_k", shape.a.k_major}},
      .valid_when = tiled_validity("blocks"),
      .launches = {{.entry = "conv2d_block",
                    .shared_memory = "product_bytes",
                    .overlap = overlap_if(p.overlap)}},
  };
  return add_space(family, shape);
}

}  // namespace

std::optional<Family> implicit_family(const Problem& p) {
  return implicit_gemm_family(p, "implicit", add_simt_space);
}

std::optional<Family> wmma_family(const Problem& p) {
  return implicit_gemm_family(p, "wmma", add_wmma_space);
}

std::optional<Family> mma_family(const Problem& p) {
  return p.on_tensor_cores ? implicit_gemm_family(p, "mma", add_mma_space) : std::nullopt;
}

}  // namespace tilesmith::plugin::conv2d
