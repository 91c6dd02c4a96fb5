#pragma once

#include "models/graph/graph.hpp"

namespace tilesmith::importing::graph {

/// Makes a lowered `graph`, which is for the length `most`, stand for every length up to that. `other` is the
/// same model at the length `few`, and shows what follows the length. Throws an InputError that names the
/// first step that differs between the two in more than its number of tokens. Afterwards, a pointwise formula
/// may have the length as the variable after its inputs, and a pool may be the mean of the tokens.
void free_length(Graph& graph, std::int64_t most, Graph& other, std::int64_t few);

/// Whether the first axis of this input's walk is the length.
bool walks_length(const Graph& graph, const Operation& pointwise, const Use& use);

}  // namespace tilesmith::importing::graph
