#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/product.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {
namespace {

/// Describes the kernel `gemm_<name>` in `gemm/<name>/kernel.cu`, which is built on block.cuh. With several
/// `parts` of k, its tiles suit about that many, and the caller adds the parameter PARTS.
std::optional<Family> block_family(const Problem& p, const std::string& name, AddProductSpace add_space,
                                   std::int64_t parts = 1) {
  const ProductShape shape = {
      .gpu = p.gpu,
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
      .let = {{"blocks", std::string(parts > 1 ? "PARTS * " : "") +
                             "batch_count * ceil_div(m, BLOCK_M) * ceil_div(n, BLOCK_N)"}},
      .valid_when = tiled_validity("blocks"),
      .scratch = {finish_argument(p)},
      .launches = {{.entry = parts > 1 ? "gemm_block<{PARTS}>" : "gemm_block<1>",
                    .shared_memory = "product_bytes",
                    .args = plain_arguments(),
                    .overlap = overlap_if(p.overlap)}},
  };
  if (p.transpose_a) {
    family.valid_when.push_back({"m % vector_a == 0", "a transposed A is read in packets along m"});
  }
  return add_space(family, shape);
}

std::optional<Family> parts_family(const Problem& p, const std::string& name, bool on_tensor_cores) {
  const Sizes counts = part_counts(p);
  if (counts.empty()) return std::nullopt;
  // Enough for two blocks of 64 x 128 on each SM.
  const std::int64_t tiles = p.batch_count * ceil_div(p.m, 64) * ceil_div(p.n, 128);
  const std::int64_t likeliest = up_to_covering(counts, 3 * p.gpu.sms / 2 / tiles).back();

  auto family = block_family(p, name, on_tensor_cores ? add_mma_space : add_simt_space, likeliest);
  if (!family) return std::nullopt;
  family->source = "gemm/split_k/kernel.cu";
  family->params.push_back(param("PARTS", counts));
  family->constraints.push_back(
      {"(PARTS - 1) * ceil_div(k, PARTS * BLOCK_K) * BLOCK_K < k", "every part of k should have terms"});
  for (Table& start : family->start) {
    const std::int64_t slice = value_of(start, "BLOCK_K");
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

}  // namespace

std::optional<Family> tiled_family(const Problem& p) {
  return block_family(p, "tiled", add_simt_space);
}

std::optional<Family> wmma_family(const Problem& p) {
  return block_family(p, "wmma", add_wmma_space);
}

std::optional<Family> mma_family(const Problem& p) {
  return p.on_tensor_cores ? block_family(p, "mma", add_mma_space) : std::nullopt;
}

std::optional<Family> split_k_family(const Problem& p) {
  return parts_family(p, "split_k", p.dtype != DType::f32);
}

std::optional<Family> mma_split_k_family(const Problem& p) {
  return p.dtype == DType::f32 && p.on_tensor_cores ? parts_family(p, "mma_split_k", true) : std::nullopt;
}

}  // namespace tilesmith::plugin::gemm
