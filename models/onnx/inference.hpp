#pragma once

#include "models/onnx/folding.hpp"

namespace tilesmith::importing {

/// By name: the initializers that no caller replaces, and the outputs of Constant nodes.
using StoredTensors = std::map<std::string, onnx::TensorProto>;

/// Gives each tensor its type and shape, at these `sizes` of the symbolic sides. Those of up to
/// `most_folded` elements get their values too, if these follow from shapes and small constants.
Graph infer_graph(const onnx::ModelProto& model, const StoredTensors& stored,
                  const std::map<std::string, std::int64_t>& sizes, const std::filesystem::path& folder,
                  std::int64_t most_folded);

/// An unnamed side is called "TENSOR:AXIS".
std::vector<Side> sides_of(const onnx::ValueInfoProto& value);

/// Asks ONNX for the types and shapes of one node's outputs. `operands` has one for each input. Throws a
/// std::exception that says why if the node does not fit them.
std::vector<onnx::ValueInfoProto> infer_outputs(const onnx::ModelProto& model, const onnx::NodeProto& proto,
                                                const Node& node, const std::vector<Operand>& operands);

/// Why a runtime may give a node's `output` another shape than ONNX defines. Empty for most nodes.
std::string doubt_about(const Node& node, const std::vector<Operand>& operands, const Shape& output);

}  // namespace tilesmith::importing
