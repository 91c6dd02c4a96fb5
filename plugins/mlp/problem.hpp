#pragma once

#include "plugins/common/baseline.hpp"
#include "plugins/common/types.hpp"

namespace tilesmith::plugin::mlp {

/// Linear layers with the activation after all but the last. Hidden values are rounded to `dtype`.
/// Buffers, in order: x [batch, widths[0]]; for each layer i, w<i> [widths[i + 1], widths[i]] and, with
/// `bias`, b<i> [widths[i + 1]]; y [batch, widths.back()]. A bias has the type of its layer's output.
struct Problem {
  DType dtype;
  DType out_dtype;  ///< Never tf32.
  std::int64_t batch;
  std::vector<std::int64_t> widths;
  bool bias;
  Activation activation;

  std::size_t layers() const { return widths.size() - 1; }
};

Problem parse_problem(const Json& keys);

Vendor cublaslt_baseline();

}  // namespace tilesmith::plugin::mlp
