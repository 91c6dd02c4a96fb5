#pragma once

#include "models/graph/builder.hpp"

namespace tilesmith::importing::graph {

/// A score that gets this or less added counts as hidden. It is -10000, which early transformers add, in
/// bf16.
inline constexpr double kHidingBias = -9984;

/// What is added to the scores before their softmax. Each input walks the scores in order.
struct ScoreBias {
  Formula formula = 0;
  std::vector<Use> inputs;

  /// Adds an input, and gives its variable.
  Formula read(Use use) {
    inputs.push_back(std::move(use));
    return Formula::input(inputs.size() - 1);
  }
  void add(const Formula& term) { formula = formula == Formula(0) ? term : formula + term; }
};

/// softmax(scale * q * transposed k + bias) * v, for several matrices.
struct Attention {
  Use q, k, v;  ///< Each walks [matrices, rows, head_size], but `v` has `value_size` columns.
  std::int64_t matrices = 1;
  std::int64_t heads = 1;  ///< As far as the model's shapes tell. It divides `matrices`.
  std::int64_t length = 1, key_length = 1, head_size = 1, value_size = 1;
  double scale = 1;
  bool is_causal = false;  ///< The last query sees all keys, and each before it sees one less.
  ScoreBias bias;
};

/// Gives [batch, heads, length, value_size], unless the plugin cannot have this attention.
std::optional<TensorId> add_attention(Builder& build, Attention attention);

/// The attention whose last step is the product of `weights` and `values`, if they are made that way.
std::optional<Attention> find_attention(const Builder& build, TensorId weights, TensorId values);

/// Gives the `operation` the mask, the bias and the keys that say `bias`, for scores of the `sides` [batch,
/// heads, length, key_length]. False if they cannot.
bool add_masks(Builder& build, const ScoreBias& bias, const Shape& sides, Operation& operation);

}  // namespace tilesmith::importing::graph
