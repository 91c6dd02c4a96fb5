#include "plugins/mlp/chain.hpp"

#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/product.hpp"

namespace tilesmith::plugin::mlp {

std::vector<Argument> hidden_workspaces(const Problem& p, DType type) {
  std::vector<Argument> workspaces;
  for (std::size_t i = 0; i < 2 && i + 1 < p.layers(); ++i) {
    workspaces.push_back({.name = fmt::format("hidden{}", i),
                          .type = storage_of(type),
                          .shape = {"batch", p.widest_hidden()},
                          .role = "workspace"});
  }
  return workspaces;
}

std::vector<std::string> chain_arguments(const Problem& p, std::size_t layer) {
  return {"batch", layer == 0 ? "x" : fmt::format("hidden{}", (layer - 1) % 2), fmt::format("w{}", layer),
          p.finish_argument(layer), p.is_last(layer) ? "y" : fmt::format("hidden{}", layer % 2)};
}

std::string chain_entry(const Problem& p, const std::string& kernel, std::size_t layer) {
  return fmt::format("{}<{}, {}, {}, Activation::{}{}>", kernel, p.widths[layer], p.widths[layer + 1],
                     name_of(p.output_type(layer)), name_of(p.activation_after(layer)),
                     p.is_last(layer) ? ", LayerOperands" : "");
}

namespace {

/// Describes the kernel `mlp_<name>` in `mlp/<name>/kernel.cu`, which is built on chain.cuh.
std::optional<Family> product_chain_family(const Problem& p, const std::string& name,
                                           AddProductSpace add_space) {
  Family family = {
      .name = name,
      .valid_when =
          tiled_validity(fmt::format("ceil_div(batch, BLOCK_M) * ceil_div({}, BLOCK_N)", p.widest_output())),
      .scratch = hidden_workspaces(p, p.dtype),
  };
  Sizes vectors;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    vectors.push_back(widest_packet(p.dtype, p.widths[i]));
    family.launches.push_back(
        {.entry = chain_entry(p, "mlp_block", i),
         .grid = {fmt::format("ceil_div(batch, BLOCK_M) * ceil_div({}, BLOCK_N)", p.widths[i + 1])},
         .shared_memory = "product_bytes",
         .args = chain_arguments(p, i),
         .overlap = overlap_if(p.overlap)});
  }
  // One tiling serves all layers, so it must suit the narrowest packets. Each layer still uses its own
  // widest.
  const auto [narrowest, widest] = std::ranges::minmax(vectors);
  const ProductShape shape = {.gpu = p.gpu,
                              .dtype = p.dtype,
                              .rows = p.batch,
                              .columns = p.widest_output(),
                              .depth = p.widest_input(),
                              .a = {.vector = narrowest},
                              .b = {.vector = narrowest},
                              .widest_vector = widest};
  return add_space(family, shape);
}

}  // namespace

std::optional<Family> tiled_family(const Problem& p) {
  return product_chain_family(p, "tiled", add_simt_space);
}

std::optional<Family> wmma_chain_family(const Problem& p) {
  return product_chain_family(p, "wmma_chain", add_wmma_space);
}

std::optional<Family> mma_chain_family(const Problem& p) {
  return p.on_tensor_cores ? product_chain_family(p, "mma_chain", add_mma_space) : std::nullopt;
}

}  // namespace tilesmith::plugin::mlp
