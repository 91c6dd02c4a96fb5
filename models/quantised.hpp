#pragma once

#include "models/site.hpp"

// ONNX Runtime's MatMulNBits, as a gemm with quantised weights.

namespace tilesmith::importing {

inline constexpr const char* kMatMulNBits = "com.microsoft.MatMulNBits";

/// The gemm's keys without `dtype`, `m` and the epilogue. Throws LeftAlone for a node that no gemm computes.
Json quantised_keys(const Network& network, const Node& node);

/// The scales, as weights with a row for each column, and any bias. A scale that follows folds into them.
Affine quantised_affine(const Network& network, const Node& node);

/// The codes, and any zero points and g_idx.
std::vector<FixedWeights> quantised_codes(const Network& network, const Node& node);

/// Throws LeftAlone.
Site quantised_site(const Network& network, const Node& node);

}  // namespace tilesmith::importing
