#include "plugins/gemm/block.hpp"

#include "plugins/common/layer.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {

std::optional<Family> block_family(const Problem& p, const std::string& name, AddProductSpace add_space,
                                   std::int64_t parts) {
  const ProductShape shape = {
      .dtype = p.dtype,
      .rows = p.m,
      .columns = p.n,
      .depth = ceil_div(p.k, parts),
      .depth_formula = parts > 1 ? "ceil_div(k, PARTS)" : "k",
      .count = p.batch_count * parts,
      .a = {.k_major = !p.transpose_a,
            .vector = widest_packet(p.dtype, p.transpose_a ? 0 : p.k),
            .dynamic_pitch = p.transpose_a},
      .b = {.k_major = p.transpose_b, .vector = widest_packet(p.dtype, p.transpose_b ? p.k : p.n)},
  };
  Family family = {
      .name = name,
      .source = "gemm/" + name + "/kernel.cu",
      .let = {{"blocks", std::string(parts > 1 ? "PARTS * " : "") +
                             "batch_count * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"}},
      .valid_when = tiled_validity("blocks"),
      .scratch = {finish_argument()},
      .launches = {{.entry = "gemm_" + name,
                    .grid = {"blocks"},
                    .block = {"threads"},
                    .shared_memory = "product_bytes",
                    .args = plain_arguments()}},
  };
  if (p.transpose_a) {
    family.valid_when.push_back({"m % vector_a == 0", "a transposed A is read in packets along m"});
  }
  if (!add_space(family, shape)) return std::nullopt;
  return family;
}

}  // namespace tilesmith::plugin::gemm
