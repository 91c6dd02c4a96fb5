#include "models/onnx/inference.hpp"

#include <fmt/format.h>

#include "models/onnx/node.hpp"

namespace tilesmith::importing {
namespace {

using onnx::TensorProto;

/// Asks ONNX about one node at a time, so that each sees the folded values of those before it.
class Inference {
 public:
  Inference(const onnx::ModelProto& model, const StoredTensors& stored,
            const std::map<std::string, std::int64_t>& sizes, const std::filesystem::path& folder,
            std::int64_t most_folded)
      : model_(model), sizes_(sizes), most_folded_(most_folded) {
    for (const auto* list : {&model.graph().value_info(), &model.graph().output()}) {
      for (const onnx::ValueInfoProto& value : *list) recorded_[value.name()] = &value;
    }
    for (const onnx::ValueInfoProto& input : model.graph().input()) {
      known_[input.name()] = known_of(input);
      if (!stored.contains(input.name())) graph_.inputs.push_back(input.name());
      if (!known_[input.name()].shape)
        known_[input.name()].why_no_shape = fmt::format("the input '{}' has none", input.name());
    }
    for (const auto& [name, tensor] : stored) {
      Known& known =
          known_[name] = {{tensor.data_type(), Shape(tensor.dims().begin(), tensor.dims().end())}, true};
      const bool is_at_hand = is_integer_type(known.type) || tensor.data_location() != TensorProto::EXTERNAL;
      const std::int64_t most = is_integer_type(known.type) ? most_folded : kMostFolded;
      if (is_plain_type(known.type) && is_at_hand && count_of(*known.shape) <= most)
        known.values = elements_of<Element>(tensor, folder);
    }
  }

  Graph run() && {
    for (const onnx::NodeProto& proto : model_.graph().node()) {
      Node& node = graph_.nodes.emplace_back(plain_node(proto, opset_of(model_)));
      if (!node.outputs.empty() && !known_[node.output()].is_stored) infer(proto, node);
    }
    for (const auto& [name, known] : known_) {
      graph_.tensors[name] = {dtype_name(known.type),        known.shape,        known.is_stored,
                              is_quantized_type(known.type), known.why_no_shape, other_type_name(known.type)};
      if (known.values) graph_.tensors[name].values.emplace(known.values->begin(), known.values->end());
    }
    for (const auto& output : model_.graph().output()) graph_.outputs.push_back(output.name());
    graph_.opset = opset_of(model_);
    return std::move(graph_);
  }

 private:
  struct Known : Operand {
    bool is_stored = false;
    std::string why_no_shape;
  };

  Known known_of(const onnx::ValueInfoProto& value) const {
    Known known{{value.type().tensor_type().elem_type()}};
    Shape shape;
    for (const auto& [size, name] : sides_of(value)) {
      if (!size && !sizes_.contains(name)) return known;
      shape.push_back(size ? *size : sizes_.at(name));
    }
    if (value.type().tensor_type().has_shape()) known.shape = shape;
    return known;
  }

  void infer(const onnx::NodeProto& proto, Node& node) {
    std::vector<Operand> operands;
    std::string gap;
    for (const std::string& name : node.inputs) {
      const Known known = name.empty() ? Known() : known_[name];
      operands.push_back(known);
      if (name.empty() || known.shape || !gap.empty()) continue;
      gap = known.why_no_shape.empty() ? fmt::format("'{}' has none", name) : known.why_no_shape;
    }
    if (gap.empty() && node.fault.empty()) ask_onnx(proto, node, operands);
    if (gap.empty()) {
      gap = fmt::format("the {} '{}' gives none{}{}", node.op, node.title(),
                        node.fault.empty() ? "" : ", as ", node.fault);
    }
    fill_gaps(node, gap);
  }

  void ask_onnx(const onnx::NodeProto& proto, Node& node, const std::vector<Operand>& operands) {
    try {
      for (const auto& value : infer_outputs(model_, proto, node, operands))
        known_[value.name()] = known_of(value);
    } catch (const std::exception& error) {
      const std::string words =
          error.what();  // The last tag, such as [ShapeInferenceError], precedes the cause.
      const std::size_t tag = words.rfind("Error] "), start = tag == std::string::npos ? 0 : tag + 7;
      // An operator of a domain that the model does not list is merely unknown.
      if (is_standard(proto.domain()))
        node.fault = "it is not valid: " + words.substr(start, words.find('\n', start) - start);
    }
    Known& output = known_[node.output()];
    if (!output.shape) return;
    // The indices of an assignment to a causal mask have four numbers for each query and key.
    const bool may_be_indices = output.type == TensorProto::INT64 && most_folded_ == kMostInTable;
    if (count_of(*output.shape) <= (may_be_indices ? 16 : 1) * most_folded_)
      output.values = fold(node, operands, output);
    if (const std::string doubt = doubt_about(node, operands, *output.shape); !doubt.empty()) {
      graph_.notes.push_back(
          fmt::format("the {} '{}' is sized as ONNX defines it: {}. Check that your runtime agrees", node.op,
                      node.title(), doubt));
    }
  }

  /// The second and third outputs are the inputs from `past` on, with a token more for each of the `queries`.
  void infer_presents(const Node& node, const Known& queries, std::size_t past) {
    for (std::size_t output = 1; output < std::min<std::size_t>(node.outputs.size(), 3); ++output) {
      const Known earlier = known_[node.input(past + output - 1)];
      if (node.outputs[output].empty() || !queries.shape || queries.shape->size() != 3 || !earlier.shape ||
          earlier.shape->size() != 4)
        continue;
      Known& present = known_[node.outputs[output]] = {{earlier.type, earlier.shape}};
      present.shape->at(2) += queries.shape->at(1);
    }
  }

  void infer_grouped_attention(const Node& node, const Known& queries) {
    const std::int64_t heads = node.integers("num_heads", {0}).at(0),
                       kv_heads = node.integers("kv_num_heads", {0}).at(0);
    if (!queries.shape || queries.shape->size() != 3 || std::min(heads, kv_heads) < 1 ||
        std::max(heads, kv_heads) > 1 << 16)
      return;
    Known& output = known_[node.output()] = {{queries.type, queries.shape}};
    if (node.input(1).empty()) output.shape->back() = output.shape->back() / (heads + 2 * kv_heads) * heads;
    infer_presents(node, queries, 3);
  }

  /// For operators that ONNX does not define, and shapes that depend on values.
  void fill_gaps(const Node& node, const std::string& why_no_shape) {
    // ONNX infers nothing for GroupNormalization. The others are ONNX Runtime's, as the second was before
    // opset 17.
    static const std::set<std::string> keep_shape{"GroupNormalization",
                                                  "LayerNormalization",
                                                  "SimplifiedLayerNormalization",
                                                  "com.microsoft.Gelu",
                                                  "com.microsoft.FastGelu",
                                                  "com.microsoft.BiasGelu",
                                                  "com.microsoft.RotaryEmbedding",
                                                  "com.microsoft.SkipLayerNormalization",
                                                  "com.microsoft.SkipSimplifiedLayerNormalization"};
    const Known first = known_[node.input(0)];
    const auto width_of = [&](std::size_t place) {
      const std::optional<Shape>& shape = known_[node.input(place)].shape;
      return shape && !shape->empty() ? shape->back() : -1;
    };
    // Its attentions keep the shape unless the values are wider or narrower than the queries.
    const bool attends = (node.op == "com.microsoft.MultiHeadAttention" && width_of(2) == width_of(0)) ||
                         (node.op == "com.microsoft.Attention" && width_of(1) == 3 * width_of(0) &&
                          node.integers("qkv_hidden_sizes", Shape(3, width_of(0))) == Shape(3, width_of(0)));
    if (!known_[node.output()].shape && node.fault.empty() && (attends || keep_shape.contains(node.op)))
      known_[node.output()] = {{first.type, first.shape}};
    if (node.op.starts_with("com.microsoft.Skip") && node.outputs.size() > 3 && !node.outputs[3].empty())
      known_[node.outputs[3]] = {{first.type, first.shape}};
    if (node.op == "com.microsoft.GroupQueryAttention") infer_grouped_attention(node, first);
    if (node.op == "com.microsoft.MultiHeadAttention") infer_presents(node, first, 6);
    if (const Shape width = node.integers("N", {});
        node.op == "com.microsoft.MatMulNBits" && width_of(0) >= 0 && width.size() == 1 && width[0] > 0) {
      known_[node.output()] = {{first.type, first.shape}};
      known_[node.output()].shape->back() = width[0];
    }
    for (const std::string& name : node.outputs) {
      Known& known = known_[name];
      const Known record = recorded_.contains(name) ? known_of(*recorded_.at(name)) : Known();
      // Records go stale when a model's inputs are resized after its export.
      records_are_stale_ = records_are_stale_ || (known.shape && record.shape && known.shape != record.shape);
      if (!known.shape && !records_are_stale_ && node.fault.empty()) known = record;
      if (!known.shape) known.why_no_shape = why_no_shape;
    }
  }

  const onnx::ModelProto& model_;
  const std::map<std::string, std::int64_t>& sizes_;
  std::int64_t most_folded_;
  std::map<std::string, const onnx::ValueInfoProto*> recorded_;  ///< By the exporter.
  bool records_are_stale_ = false;
  std::map<std::string, Known> known_;
  Graph graph_;
};

}  // namespace

std::vector<Side> sides_of(const onnx::ValueInfoProto& value) {
  std::vector<Side> sides;
  for (const auto& dim : value.type().tensor_type().shape().dim()) {
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    const std::string name =
        dim.dim_param().empty() ? value.name() + ":" + std::to_string(sides.size()) : dim.dim_param();
    sides.push_back({is_fixed ? std::optional(dim.dim_value()) : std::nullopt, name});
  }
  return sides;
}

Graph infer_graph(const onnx::ModelProto& model, const StoredTensors& stored,
                  const std::map<std::string, std::int64_t>& sizes, const std::filesystem::path& folder,
                  std::int64_t most_folded) {
  return Inference(model, stored, sizes, folder, most_folded).run();
}

}  // namespace tilesmith::importing
