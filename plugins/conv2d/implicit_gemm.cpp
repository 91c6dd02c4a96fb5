#include "plugins/conv2d/implicit_gemm.hpp"

#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::conv2d {

std::optional<Family> implicit_gemm_family(const Problem& p, const std::string& name,
                                           AddProductSpace add_space) {
  constexpr std::int64_t tallest_tile = 256;
  const std::int64_t window = p.pool_y.size * p.pool_x.size;
  if (!p.has_small_images() || window > tallest_tile) return std::nullopt;

  // Only a pixel's channels are sure to be neighbours in x. Without packets, it is best read across pixels.
  const std::int64_t input_vector = p.nhwc ? widest_packet(p.dtype, p.group_channels()) : 1;
  const ProductShape shape = {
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
      .source = "conv2d/" + name + "/kernel.cu",
      .let = {{"pixel_tiles", "ceil_div(batch * out_h * out_w, BLOCK_M // (pool_h * pool_w))"},
              {"blocks", "pixel_tiles * groups * ceil_div(filters // groups, BLOCK_N)"}},
      .macros = {{"packets_along_k", shape.a.k_major}},
      .valid_when = tiled_validity("blocks"),
      .launches = {{.entry = "conv2d_" + name,
                    .grid = {"blocks"},
                    .block = {"threads"},
                    .shared_memory = "product_bytes"}},
  };
  if (!add_space(family, shape)) return std::nullopt;
  return family;
}

}  // namespace tilesmith::plugin::conv2d
