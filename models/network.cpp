#include "models/network.hpp"

#include <algorithm>
#include <numeric>

#include "models/rounding.hpp"

namespace tilesmith::importing {

Shape transpose_order(const Node& node, std::size_t rank) {
  Shape reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape order = node.integers("perm", reversed);
  return std::ranges::is_permutation(order, reversed) ? order : Shape();
}

Network::Network(const Model& model, Graph graph)
    : model_(model), graph_(std::move(graph)), varying_(graph_.inputs.begin(), graph_.inputs.end()) {
  for (const auto& [name, tensor] : graph_.tensors) {
    if (tensor.is_stored && !tensor.dtype.empty()) constants_.insert(name);
    if (tensor.has_quantized_type && !varies(name)) quantized_.insert(name);
  }
  for (const std::string& name : graph_.outputs) readers_[name].insert(nullptr);
  for (const Node& node : graph_.nodes) {
    for (const std::string& name : node.outputs) makers_[name] = &node;
    for (const std::string& name : node.captures) readers_[name].insert(&node);
    trace_origins(node);
    if (node.op == "Shape") continue;  // The shape is known, whether or not the tensor is ever written.
    for (const std::string& name : node.inputs) readers_[name].insert(&node);
    if (passes_a_constant_on(node)) constants_.insert(node.output());
  }
}

void Network::trace_origins(const Node& node) {
  const auto reads = [&](const std::set<std::string>& names) {
    const auto is_among = [&](const std::string& name) { return !name.empty() && names.contains(name); };
    return std::ranges::any_of(node.inputs, is_among) || std::ranges::any_of(node.captures, is_among);
  };
  if (reads(varying_)) {
    varying_.insert(node.outputs.begin(), node.outputs.end());
    for (const std::string& name : node.outputs) quantized_.erase(name);
  } else if (node.op.ends_with("DequantizeLinear") || (reads(quantized_) && node.op != "Shape")) {
    quantized_.insert(node.outputs.begin(), node.outputs.end());
  }
}

bool Network::passes_a_constant_on(const Node& node) const {
  static const std::set<std::string> ops{"Identity",  "Cast",    "Reshape",  "Squeeze",
                                         "Unsqueeze", "Flatten", "Transpose"};
  const Tensor &from = tensor(node.input(0)), &to = tensor(node.output());
  return ops.contains(node.op) && node.fault.empty() && is_constant(node.input(0)) && to.shape &&
         !to.dtype.empty() && count_of(*to.shape) == count_of(*from.shape) &&
         (node.op != "Transpose" || !transpose_order(node, from.shape->size()).empty());
}

const Tensor& Network::tensor(const std::string& name) const {
  static const Tensor unknown;
  return graph_.tensors.contains(name) ? graph_.tensors.at(name) : unknown;
}

const Node* Network::maker(const std::string& name) const {
  return makers_.contains(name) ? makers_.at(name) : nullptr;
}

const std::set<const Node*>& Network::readers(const std::string& name) const {
  static const std::set<const Node*> none;
  return readers_.contains(name) && !name.empty() ? readers_.at(name) : none;
}

const Node* Network::sole_reader(const std::string& name) const {
  const Node* reader = readers(name).size() == 1 ? *readers(name).begin() : nullptr;
  return reader != nullptr && reader->fault.empty() ? reader : nullptr;
}

Array Network::constant(const std::string& name) const {
  if (tensor(name).is_stored) return {*tensor(name).shape, model_.values(name)};
  const Node& node = *maker(name);
  Array array = constant(node.input(0));
  if (node.op == "Transpose") return array.transposed(transpose_order(node, array.shape.size()));
  if (const std::string& dtype = tensor(name).dtype; node.op == "Cast") {
    for (float& value : array.values) value = static_cast<float>(rounded_to(dtype, value));
  }
  array.shape = *tensor(name).shape;
  return array;
}

}  // namespace tilesmith::importing
