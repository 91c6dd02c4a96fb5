#pragma once

#include "models/graph/graph.hpp"
#include "models/translate/items.hpp"

namespace tilesmith::importing {

/// A node, an input or an output that a network cannot have.
struct Uncovered {
  std::string name, op, reason;
};

struct Translation {
  graph::Graph graph;  ///< Of no use if anything is uncovered.
  std::vector<Uncovered> uncovered;
};

/// Turns a model's nodes into operations on one item. These compute in `dtype`, or if that is empty, each in
/// its node's type.
Translation translate(const Items& items, const std::string& dtype);

}  // namespace tilesmith::importing
