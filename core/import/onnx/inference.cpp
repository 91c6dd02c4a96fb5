#include "core/import/onnx/inference.hpp"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>

#include "core/import/onnx/folding.hpp"
#include "core/import/onnx/tensor_data.hpp"

namespace tilesmith::importing {
namespace {

using onnx::TensorProto;

void add_captures(const onnx::GraphProto& graph, std::vector<std::string>& captures) {
  for (const auto& output : graph.output()) captures.push_back(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    captures.insert(captures.end(), node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) add_captures(attribute.g(), captures);
    }
  }
}

Node plain_node(const onnx::NodeProto& proto) {
  const bool is_standard = proto.domain().empty() || proto.domain() == "ai.onnx";
  Node node{proto.name(),
            is_standard ? proto.op_type() : proto.domain() + "." + proto.op_type(),
            {proto.input().begin(), proto.input().end()},
            {proto.output().begin(), proto.output().end()}};
  for (const auto& attribute : proto.attribute()) {
    std::vector<double>& numbers = node.numbers[attribute.name()];
    numbers.assign(attribute.ints().begin(), attribute.ints().end());
    if (attribute.has_i()) numbers.push_back(static_cast<double>(attribute.i()));
    if (attribute.has_f()) numbers.push_back(attribute.f());
    if (attribute.has_t() && node.op == "ConstantOfShape" && is_integer_type(attribute.t().data_type()))
      numbers = elements_of(attribute.t(), {});
    if (attribute.has_s()) node.texts[attribute.name()] = attribute.s();
    if (attribute.has_g()) add_captures(attribute.g(), node.captures);
  }
  return node;
}

/// An end of INT64_MAX, as slices have, is beyond a double's exact range.
std::int64_t nearest_integer(double value) {
  return value >= 0x1p62 ? INT64_MAX : value > -0x1p62 ? static_cast<std::int64_t>(value) : INT64_MIN;
}

/// Asks ONNX about one node at a time, so that each sees the folded values of those before it.
class Inference {
 public:
  Inference(const onnx::ModelProto& model, const StoredTensors& stored,
            const std::map<std::string, std::int64_t>& sizes, const std::filesystem::path& folder)
      : model_(model), sizes_(sizes) {
    for (const auto* list : {&model.graph().value_info(), &model.graph().output(), &model.graph().input()}) {
      for (const onnx::ValueInfoProto& value : *list) declared_[value.name()] = &value;
    }
    for (const onnx::ValueInfoProto& input : model.graph().input()) known_[input.name()] = known_of(input);
    for (const auto& [name, tensor] : stored) {
      Known& known =
          known_[name] = {{Shape(tensor.dims().begin(), tensor.dims().end())}, tensor.data_type(), true};
      const bool is_plain = is_integer_type(known.type) || (known.type == TensorProto::FLOAT &&
                                                            tensor.data_location() != TensorProto::EXTERNAL);
      if (is_plain && count_of(*known.shape) <= kMostFolded) known.values = elements_of(tensor, folder);
    }
  }

  Graph run() && {
    Graph graph;
    for (const onnx::NodeProto& proto : model_.graph().node()) {
      const Node& node = graph.nodes.emplace_back(plain_node(proto));
      if (node.outputs.empty() || known_[node.output()].is_stored) continue;
      ask_onnx(proto);
      correct_rounding_up(node);
      fill_gaps(node);
      fold_output(node);
    }
    static const std::map<int, std::string> dtypes{
        {TensorProto::FLOAT, "f32"}, {TensorProto::FLOAT16, "f16"}, {TensorProto::BFLOAT16, "bf16"}};
    for (const auto& [name, known] : known_)
      graph.tensors[name] = {dtypes.contains(known.type) ? dtypes.at(known.type) : "", known.shape,
                             known.is_stored};
    for (const auto& output : model_.graph().output()) graph.outputs.insert(output.name());
    return graph;
  }

 private:
  struct Known : Operand {
    int type = TensorProto::UNDEFINED;
    bool is_stored = false;
  };

  Known known_of(const onnx::ValueInfoProto& value) const {
    Known known{{}, value.type().tensor_type().elem_type()};
    Shape shape;
    for (const auto& [size, name] : sides_of(value)) {
      if (!size && !sizes_.contains(name)) return known;
      shape.push_back(size ? *size : sizes_.at(name));
    }
    if (value.type().tensor_type().has_shape()) known.shape = shape;
    return known;
  }

  void add_operand(onnx::GraphProto& graph, const std::string& name) {
    const Known& known = known_[name];
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(known.type);
    auto& shape = *type.mutable_shape();
    for (const std::int64_t side : *known.shape) shape.add_dim()->set_dim_value(side);
    if (!known.values) return;
    TensorProto& constant = *graph.add_initializer();
    constant.set_name(name);
    constant.set_data_type(known.type);
    constant.mutable_dims()->Add(known.shape->begin(), known.shape->end());
    for (const double value : *known.values) {
      if (known.type == TensorProto::INT64)
        constant.add_int64_data(nearest_integer(value));
      else if (known.type == TensorProto::FLOAT)
        constant.add_float_data(static_cast<float>(value));
      else
        constant.add_int32_data(static_cast<std::int32_t>(nearest_integer(value)));
    }
  }

  /// Reductions take their axes as an input from opset 18 on, which an older library would not look at.
  void adapt_to_library(onnx::NodeProto& node) {
    const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
    if (newest >= 18 || !node.op_type().starts_with("Reduce") || node.op_type() == "ReduceSum" ||
        node.input_size() != 2)
      return;
    onnx::AttributeProto& axes = *node.add_attribute();
    axes.set_name("axes");
    axes.set_type(onnx::AttributeProto::INTS);
    for (const double axis : known_[node.input(1)].values.value()) axes.add_ints(nearest_integer(axis));
    node.mutable_input()->RemoveLast();
  }

  /// A node that ONNX does not know, or finds fault with, leaves its outputs unknown.
  void ask_onnx(const onnx::NodeProto& node) try {
    onnx::ModelProto single;
    single.set_ir_version(onnx::IR_VERSION);
    *single.mutable_opset_import() = model_.opset_import();
    onnx::GraphProto& graph = *single.mutable_graph();
    for (const std::string& name : std::set(node.input().begin(), node.input().end())) {
      if (name.empty()) continue;
      if (!known_[name].shape) return;
      add_operand(graph, name);
    }
    onnx::NodeProto& copy = *graph.add_node() = node;
    adapt_to_library(copy);
    if (is_beyond_library(copy)) return;
    onnx::shape_inference::InferShapes(single);
    for (const onnx::ValueInfoProto& value : graph.value_info()) known_[value.name()] = known_of(value);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }

  /// Later opsets gave these attributes to more operators. An older library would ignore them.
  bool is_beyond_library(const onnx::NodeProto& proto) const {
    const Node node = plain_node(proto);
    const onnx::OpSchema* newest = onnx::OpSchemaRegistry::Schema(proto.op_type(), proto.domain());
    const auto lacks = [&](const char* name) {
      return newest != nullptr && !newest->attributes().contains(name);
    };
    return (node.op == "AveragePool" && count_of(node.integers("dilations", {})) != 1 &&
            lacks("dilations")) ||
           (node.op == "Resize" && node.numbers.contains("axes") && lacks("axes"));
  }

  /// Runtimes drop a last window that would start in the padding, but an older library counts it.
  void correct_rounding_up(const Node& node) {
    std::optional<Shape>& output = known_[node.output()].shape;
    const std::optional<Shape>& input = known_[node.input(0)].shape;
    if (node.number("ceil_mode", 0) == 0 || !output || !input || input->size() != output->size()) return;
    Shape strides = node.integers("strides", {}), pads = node.integers("pads", {});
    strides.resize(input->size(), 1);
    pads.resize(input->size(), 0);
    for (std::size_t axis = 2; axis < input->size(); ++axis) {
      if (((*output)[axis] - 1) * strides[axis - 2] >= (*input)[axis] + pads[axis - 2]) --(*output)[axis];
    }
  }

  /// From what the exporter declared, or for operators that are newer than the library.
  void fill_gaps(const Node& node) {
    static const std::set<std::string> keep_shape{"Gelu",
                                                  "Swish",
                                                  "Mish",
                                                  "HardSwish",
                                                  "LayerNormalization",
                                                  "GroupNormalization",
                                                  "RMSNormalization",
                                                  "SimplifiedLayerNormalization",
                                                  "com.microsoft.Gelu",
                                                  "com.microsoft.FastGelu",
                                                  "com.microsoft.BiasGelu",
                                                  "com.microsoft.SkipLayerNormalization"};
    const Known first = known_[node.input(0)];
    if (!known_[node.output()].shape && keep_shape.contains(node.op))
      known_[node.output()] = {{first.shape}, first.type};
    for (const std::string& name : node.outputs) {
      if (!known_[name].shape && declared_.contains(name)) known_[name] = known_of(*declared_.at(name));
    }
  }

  void fold_output(const Node& node) {
    std::vector<Operand> operands;
    for (const std::string& name : node.inputs) {
      if (!name.empty()) operands.push_back(known_[name]);
    }
    Known& output = known_[node.output()];
    const bool is_plain = is_integer_type(output.type) || output.type == TensorProto::FLOAT;
    if (is_plain && output.shape && count_of(*output.shape) <= kMostFolded)
      output.values = fold(node, operands, *output.shape, is_integer_type(output.type));
  }

  const onnx::ModelProto& model_;
  const std::map<std::string, std::int64_t>& sizes_;
  std::map<std::string, const onnx::ValueInfoProto*> declared_;
  std::map<std::string, Known> known_;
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
                  const std::map<std::string, std::int64_t>& sizes, const std::filesystem::path& folder) {
  return Inference(model, stored, sizes, folder).run();
}

}  // namespace tilesmith::importing
