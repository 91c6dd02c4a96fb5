#pragma once

#include "plugins/common/spaces/operator.hpp"

namespace tilesmith::plugin::attention {

/// An additive bias, which is broadcast along the axes that it lacks.
struct Bias {
  bool has_batch = false, has_head = false, has_query = false, has_key = false;
  std::int64_t period = 0;  ///< If not 0, the length of a first axis that the batch's items take in turn.
};

/// In elements. An axis that the bias lacks has 0.
struct BiasStrides {
  std::int64_t item = 0, head = 0, query = 0, key = 0;
};

/// Buffers, in order: qkv, or q, k and v; mask and bias if it has them; past, k_cache and v_cache with
/// a cache; y.
struct Problem : Operator {
  std::int64_t batch, heads, kv_heads, head_size, length;
  std::int64_t key_length;  ///< The most keys that a query can see at the tuned length.
  double scale;
  bool causal, packed, mask;
  std::optional<Bias> bias;
  std::int64_t max_length = 0;  ///< If not 0, the length is dynamic.
  std::int64_t cache = 0;       ///< If not 0, the tokens that its cache holds.
  bool has_own_keys = false;    ///< k and v have `key_length` tokens, and not one for each query.

  std::int64_t most_length() const { return std::max(length, max_length); }
  std::int64_t most_keys() const { return cache > 0 || has_own_keys ? key_length : most_length(); }
  /// Whether only a call tells how many keys there are.
  bool keys_vary() const { return cache > 0 || (max_length > 0 && !has_own_keys); }
  /// The tokens of k and v, and those that a mask has, as expressions.
  std::string new_keys() const { return has_own_keys ? std::to_string(key_length) : "length"; }
  std::string all_keys() const { return cache > 0 ? std::to_string(cache) : new_keys(); }

  /// The query heads that share a key head.
  std::int64_t group() const { return heads / kv_heads; }
  /// The head size, in whole steps of a tensor core.
  std::int64_t depth() const { return round_up(head_size, 16); }
  /// The buffer that holds "q", "k" or "v".
  std::string buffer_of(const char* part) const { return packed ? "qkv" : part; }

  BiasStrides bias_strides() const;
  /// The share of all scores that `causal` leaves.
  double visible_share() const;
  /// What must move for each item of the batch, apart from the mask and the bias.
  std::int64_t item_bytes() const {
    return 2 * size_of(dtype) * head_size * (length * heads + key_length * kv_heads);
  }
  /// The arguments of a kernel that takes plain pointers.
  std::vector<std::string> pointers(const char* output = "y") const {
    return {buffer_of("q"), buffer_of("k"), buffer_of("v"), "mask", "bias",
            "past",         "k_cache",      "v_cache",      output};
  }
};

inline bool fits_tensor_cores(const Problem& p) {
  return p.dtype != DType::f32 && p.head_size % 8 == 0 && p.head_size <= 256 &&
         p.most_length() * p.group() <= max_size;
}

std::vector<Key> problem_keys();
Problem parse_problem(const Json& keys, const tilesmith_device& device = {});

Vendor cudnn_baseline();

}  // namespace tilesmith::plugin::attention
