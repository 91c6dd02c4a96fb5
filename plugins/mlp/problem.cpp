#include "plugins/mlp/problem.hpp"

#include <fmt/format.h>

#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::mlp {

Problem parse_problem(const Json& json) {
  constexpr std::size_t max_layers = 1024;
  const KeyReader keys(json);
  Problem p = {
      .dtype = read_dtype(keys),
      .out_dtype = read_out_dtype(keys),
      .batch = keys.integer("batch", 1, max_elements),
      .widths = keys.integers("widths"),
      .bias = keys.boolean("bias"),
      .activation = read_activation(keys),
      .epilogue = read_epilogue(json, read_out_dtype(keys), /*keeps_bias=*/true),
      .overlap = keys.boolean("overlap"),
  };
  for (const EpilogueOperand& operand : p.epilogue.operands) {
    if (operand.kind == OperandKind::image_channel)
      keys.reject(
          "operands",
          fmt::format("has '{}' for each image, but an MLP has only rows; make it \"output\"", operand.name));
  }
  if (p.widths.size() < 2)
    keys.reject("widths", "needs the input's width and then each layer's, as in [784, 128, 10]");
  if (p.layers() > max_layers) {
    keys.reject("widths", fmt::format("gives {} layers, over the limit of {}; split the network", p.layers(),
                                      max_layers));
  }
  check_buffer_size("the widest layer", {{"batch", p.batch}, {"widths", std::ranges::max(p.widths)}});
  for (std::size_t i = 0; i < p.layers(); ++i) {
    check_buffer_size("a weight matrix", {{"widths", p.widths[i]}, {"widths", p.widths[i + 1]}});
  }
  p.on_tensor_cores = read_on_tensor_cores(keys, *std::min_element(p.widths.begin(), p.widths.end() - 1));
  return p;
}

}  // namespace tilesmith::plugin::mlp
