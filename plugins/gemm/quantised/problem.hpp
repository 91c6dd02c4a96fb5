#pragma once

#include "plugins/common/sdk/keys.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm::quantised {

/// In the order of their keys' choices. docs/quantised.md defines them.
enum class WeightLayout { nbits, gptq, gptq_v2, awq };
enum class ZeroPoints { packed, floating, none };

/// A gemm whose B is (code - zero) * scale. Buffers, in order: a, b, scales, then zeros, g_idx and bias if
/// there are any, the epilogue's operands, c.
struct Problem : gemm::Problem {
  std::int64_t bits, group_size;
  WeightLayout layout;
  ZeroPoints zeros;
  bool has_g_idx;

  std::int64_t groups() const { return ceil_div(k, group_size); }
};

/// `keys`, and then those of quantised weights.
std::vector<Key> with_keys(std::vector<Key> keys);

/// Whether a layer has `weight_dtype`. Without it, the other keys of quantised weights are refused.
bool is_asked_for(const Json& keys);

Problem parse_problem(const Json& keys);

Layer describe(const Json& keys, const tilesmith_device& device);

Family naive_family(const Problem& problem);
std::optional<Family> mma_family(const Problem& problem);
std::optional<Family> wgmma_family(const Problem& problem);

}  // namespace tilesmith::plugin::gemm::quantised
