#include <fmt/format.h>
#include <fmt/ranges.h>

#include "plugins/common/spaces/product.hpp"
#include "plugins/mlp/fused.hpp"

namespace tilesmith::plugin::mlp {

std::optional<Family> wmma_family(const Problem& p) {
  // Each layer is code of its own, so depth costs compile time. A single layer has nothing to fuse.
  constexpr std::size_t max_fused_layers = 12;
  if (p.layers() < 2 || p.layers() > max_fused_layers) return std::nullopt;

  const std::int64_t element_bytes = size_of(p.dtype), row_padding = 16 / element_bytes;
  const auto padded = [](std::int64_t width) {
    return fmt::format("ceil_div({}, BLOCK_K) * BLOCK_K", width);
  };
  Family family = {
      .name = "wmma",
      .let = {{"blocks", "ceil_div(batch, BLOCK_M)"},
              {"shared_bytes",
               fmt::format("product_bytes + hidden_buffers * BLOCK_M * hidden_pitch * {}", element_bytes)}},
      .macros = {{"widths", fmt::format("'{}'", fmt::join(p.widths, ", "))},
                 {"hidden_pitch", fmt::format("{} + {}", padded(p.widest_hidden()), row_padding)},
                 {"hidden_buffers",
                  fmt::format("1 if layers == 2 or {} <= BLOCK_N else 2", padded(p.widest_hidden()))}},
      .constraints = {{"shared_bytes <= device_shared_memory",
                       "the block's hidden values stay in shared memory"}},
      .valid_when = tiled_validity("blocks"),
      .launches = {{.entry = "mlp_wmma",
                    .shared_memory = "shared_bytes",
                    .args = {"batch", "x", "weights", "biases", "y"}}},
  };

  std::vector<std::string> weight_counts, bias_counts;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    bias_counts.push_back(padded(p.widths[i + 1]));
    weight_counts.push_back(padded(p.widths[i]) + " * " + bias_counts.back());
    family.prepare.push_back(strided_launch(
        fmt::format("mlp_pack_layer<{}, {}>", i, name_of(p.output_type(i))), weight_counts.back(),
        {fmt::format("w{}", i), fmt::format("b{}", i), "weights", "biases"}));
  }
  const auto sum = [](const std::vector<std::string>& terms) {
    return fmt::format("{}", fmt::join(terms, " + "));
  };
  family.scratch = {
      {.name = "weights", .type = storage_of(p.dtype), .shape = {sum(weight_counts)}, .role = "packed"},
      {.name = "biases", .type = "f32", .shape = {sum(bias_counts)}, .role = "packed"}};
  complete_launch(family, p);

  const std::int64_t buffers = p.layers() == 2 ? 1 : 2;
  const ProductShape shape = {
      .gpu = p.gpu,
      .dtype = p.dtype,
      .rows = p.batch,
      .columns = p.widest_output(),
      .depth = p.widest_input(),
      .a = {.vector = widest_packet(p.dtype, p.widths.front())},
      .b = {.vector = widest_packet(p.dtype)},
      .resident_row_bytes = buffers * (round_up(p.widest_hidden(), 64) + row_padding) * element_bytes,
  };
  return add_wmma_space(family, shape);
}

}  // namespace tilesmith::plugin::mlp
