#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/kernel/plan.hpp"

// A `[[network]]` once it has been read and checked. It is stored by field name.

namespace tilesmith {

struct NetworkStep {
  using Places = std::map<std::string, std::size_t>;  ///< By the layer's buffer.

  std::string layer;                  ///< As `layer_name` gives it.
  std::string problem;                ///< That layer at this step's size and the network's batch.
  std::int64_t size = 1;              ///< The layer's dynamic size for one item.
  Places inputs, outputs;             ///< In NetworkProblem::tensors.
  Places weights;                     ///< In NetworkProblem::weights.
  std::string name;                   ///< Its first output.
  std::vector<std::size_t> replaces;  ///< For a fused step, places among the steps, in order.
  bool is_per_token = false;          ///< Its `size` is for one token of an item.

  bool is_fused() const { return !replaces.empty(); }
};
TILESMITH_DECLARE_JSON(NetworkStep);

/// A `[[network]]` at one batch size and length.
struct NetworkProblem {
  std::string name;  ///< Without the sizes.
  std::int64_t batch = 1;
  /// Each for one item. The inputs come first, with the role `in`, and then the outputs, with `out`. Both
  /// have the config's `shapes`, or else are flat. The rest have the role `workspace`.
  std::vector<Buffer> tensors;
  std::vector<Buffer> weights;      ///< The stored tensors that steps read, with their shapes in the file.
  std::vector<NetworkStep> steps;   ///< The unfused network in running order, and then the fused steps.
  std::optional<ArrayFile> file;    ///< Without one, the weights are random.
  std::vector<std::string> unused;  ///< The file's other tensors.
  std::int64_t length = 1, max_length = 1;  ///< The tokens of an item, here and at most.
  std::set<std::size_t> per_token;          ///< The tensors whose first axis is the length.
  bool has_cache = false;                   ///< Its `inout` tensors have a part for each item.

  bool has_length() const { return max_length > 1; }
  /// Of a tensor, for one item or for one of its tokens.
  std::size_t unit_bytes(std::size_t tensor) const {
    return tensors[tensor].bytes() / (per_token.contains(tensor) ? length : 1);
  }
  /// The inputs and the outputs.
  std::vector<Buffer> ports() const;
  std::size_t unfused_steps() const;
  /// The steps that run with these fused ones, which must replace different steps.
  std::vector<std::size_t> running_order(const std::vector<std::size_t>& fused) const;
};
TILESMITH_DECLARE_JSON(NetworkProblem);

}  // namespace tilesmith
