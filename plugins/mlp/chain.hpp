#pragma once

// A network as one launch for each layer, with the hidden values in two workspaces that take turns.

#include <string>

#include "plugins/common/sdk/description.hpp"
#include "plugins/mlp/problem.hpp"

namespace tilesmith::plugin::mlp {

std::vector<Argument> hidden_workspaces(const Problem& problem, DType type);

/// The arguments of a layer's launch: batch, input, weights, bias and output.
std::vector<std::string> chain_arguments(const Problem& problem, std::size_t layer);

/// `kernel` with a layer's template arguments: inputs, outputs, output type, activation and, for the last,
/// its operands.
std::string chain_entry(const Problem& problem, const std::string& kernel, std::size_t layer);

}  // namespace tilesmith::plugin::mlp
