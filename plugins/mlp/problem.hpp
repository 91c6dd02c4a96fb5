#pragma once

#include <algorithm>

#include "plugins/common/baseline.hpp"
#include "plugins/common/matmul.hpp"
#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/cost_model.hpp"

namespace tilesmith::plugin::mlp {

/// Linear layers with the activation after all but the last. Hidden values are rounded to `dtype`.
/// Buffers, in order: x [batch, widths[0]]; for each layer i, w<i> [widths[i + 1], widths[i]] and, with
/// `bias`, b<i> [widths[i + 1]]; the epilogue's operands; y [batch, widths.back()]. A bias has the type of
/// its layer's output.
struct Problem {
  DType dtype;
  DType out_dtype;  ///< Never tf32.
  std::int64_t batch;
  std::vector<std::int64_t> widths;
  bool bias;
  Activation activation;
  Epilogue epilogue;     ///< Of the last layer.
  bool overlap;          ///< Every launch may overlap the previous kernel.
  bool on_tensor_cores;  ///< Whether families on them are offered.
  Gpu gpu;               ///< Only the families have it.

  std::size_t layers() const { return widths.size() - 1; }
  bool is_last(std::size_t layer) const { return layer + 1 == layers(); }
  DType output_type(std::size_t layer) const { return is_last(layer) ? out_dtype : dtype; }
  Activation activation_after(std::size_t layer) const {
    return is_last(layer) ? Activation::none : activation;
  }
  Matmul matmul(std::size_t layer) const {
    return {.dtype = dtype,
            .out_dtype = stored_as(output_type(layer)),
            .m = batch,
            .n = widths[layer + 1],
            .k = widths[layer],
            .batch_count = 1,
            .transpose_b = true,
            .bias = bias,
            .activation = activation_after(layer),
            .epilogue = is_last(layer) ? epilogue : Epilogue{}};
  }
  /// What a layer's kernel takes for its bias.
  std::string finish_argument(std::size_t layer) const {
    const std::string name = "b" + std::to_string(layer);
    return is_last(layer) ? epilogue.argument(name) : name;
  }

  // The widest that any layer reads, writes, or passes to the next (0 with a single layer).
  std::int64_t widest_input() const { return *std::max_element(widths.begin(), widths.end() - 1); }
  std::int64_t widest_output() const { return *std::max_element(widths.begin() + 1, widths.end()); }
  std::int64_t widest_hidden() const {
    return layers() > 1 ? *std::max_element(widths.begin() + 1, widths.end() - 1) : 0;
  }
};

Problem parse_problem(const Json& keys);

/// A deep network with random weights forgets its input, and with it the faults of its early layers. On these
/// inputs nothing fades: every value is exact, and a change in any layer reaches the output.
std::vector<ExactInputs> inputs_for_every_layer(const Problem& p);

Vendor cublaslt_baseline();

}  // namespace tilesmith::plugin::mlp
