#pragma once

#include "plugins/common/baseline.hpp"
#include "plugins/common/matmul.hpp"
#include "plugins/common/spaces/cost_model.hpp"

namespace tilesmith::plugin::gemm {

/// Buffers, in order: a, b, for e4m3 scale_a and scale_b (one f32 each, which multiply the product), bias if
/// there is one, the epilogue's operands, c.
struct Problem : Matmul {
  bool overlap;          ///< The first launch may overlap the previous kernel.
  bool weights;          ///< B stays the same from call to call.
  bool on_tensor_cores;  ///< Whether families on them are offered.
  Gpu gpu;               ///< Only the families have it.

  /// Whether both operands lie along k, in whole packets of 16 bytes.
  bool has_packets_along_k() const { return !transpose_a && transpose_b && k * size_of(dtype) % 16 == 0; }
};

Problem parse_problem(const Json& keys);

Vendor cublaslt_baseline();

}  // namespace tilesmith::plugin::gemm
