#pragma once

#include "models/array.hpp"
#include "models/model.hpp"

namespace tilesmith::importing {

/// A graph, with who makes and who reads each tensor.
class Network {
 public:
  Network(const Model& model, Graph graph);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  const std::vector<Node>& nodes() const { return graph_.nodes; }
  const std::vector<std::string>& notes() const { return graph_.notes; }
  const std::vector<std::string>& inputs() const { return graph_.inputs; }
  const std::vector<std::string>& outputs() const { return graph_.outputs; }
  int opset() const { return graph_.opset; }
  std::size_t place_of(const Node& node) const { return &node - graph_.nodes.data(); }
  const Tensor& tensor(const std::string& name) const;
  const Node* maker(const std::string& name) const;

  /// Those that need its values. A null stands for the model's caller.
  const std::set<const Node*>& readers(const std::string& name) const;
  /// Null unless there is just one and it has no fault. It may then be fused with the maker.
  const Node* sole_reader(const std::string& name) const;

  /// Whether it is stored, or is only a stored tensor in another shape, order or type.
  bool is_constant(const std::string& name) const { return constants_.contains(name); }
  Array constant(const std::string& name) const;

  /// Whether it depends on the model's inputs, be it only on their shapes.
  bool varies(const std::string& name) const { return varying_.contains(name); }
  /// Whether it does not vary, and is made from quantized values.
  bool is_quantized(const std::string& name) const { return quantized_.contains(name); }

 private:
  void trace_origins(const Node& node);
  bool passes_a_constant_on(const Node& node) const;

  const Model& model_;
  Graph graph_;
  std::map<std::string, const Node*> makers_;
  std::map<std::string, std::set<const Node*>> readers_;
  std::set<std::string> constants_, varying_, quantized_;
};

/// The `perm` of a Transpose of this rank. Empty if it is not valid.
Shape transpose_order(const Node& node, std::size_t rank);

}  // namespace tilesmith::importing
