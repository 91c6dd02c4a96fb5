#pragma once

#include "plugins/common/epilogue.hpp"

namespace tilesmith::plugin {

/// C = activation(epilogue(A * B + bias)), row-major, for each of `batch_count` densely packed triples.
struct Matmul {
  DType dtype;
  DType out_dtype;  ///< Never tf32 or e4m3.
  std::int64_t m, n, k, batch_count;
  bool transpose_a;  ///< A is stored as [k, m], not [m, k].
  bool transpose_b;  ///< B is stored as [n, k], not [k, n].
  bool bias;         ///< [n], of `out_dtype`, shared by the batch.
  Activation activation;
  Epilogue epilogue;

  bool is_scaled() const { return dtype == DType::e4m3; }
  auto operator<=>(const Matmul&) const = default;
};

}  // namespace tilesmith::plugin
