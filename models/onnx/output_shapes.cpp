#include <onnx/shape_inference/implementation.h>

#include <cmath>

#include "models/onnx/inference.hpp"
#include "models/onnx/node.hpp"

namespace tilesmith::importing {
namespace {

using onnx::TensorProto;

bool is_pool(const Node& node) {
  return node.op == "MaxPool" || node.op == "AveragePool" || node.op == "LpPool";
}

bool pads_itself(const Node& node) {
  return node.text("auto_pad", "NOTSET") != "NOTSET";
}

bool is_same_transpose(const Node& node) {
  return node.op == "ConvTranspose" && node.text("auto_pad", "").starts_with("SAME") &&
         !node.numbers.contains("output_shape");
}

/// The inference of some operators, such as STFT, has other defaults than their schema.
void spell_out_defaults(onnx::NodeProto& proto, const Node& node, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Instance()->GetSchema(node.op, opset, "");
  if (schema == nullptr) return;
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_name() && !node.numbers.contains(name))
      *proto.add_attribute() = attribute.default_value;
  }
}

/// With auto_pad, ONNX's inference departs from the operators' formulas, unless the node is put this way.
void follow_auto_pad(onnx::NodeProto& proto, const Node& node, const Shape& input) {
  google::protobuf::erase_if(*proto.mutable_attribute(), [](const onnx::AttributeProto& attribute) {
    return attribute.name() == "ceil_mode" || attribute.name() == "pads";
  });
  if (!is_same_transpose(node)) return;
  onnx::AttributeProto& sides = *proto.add_attribute();
  sides.set_name("output_shape");
  sides.set_type(onnx::AttributeProto::INTS);
  const Shape strides = node.integers("strides", Shape(input.size(), 1));
  for (std::size_t axis = 2; axis < input.size(); ++axis)
    sides.add_ints(count_of({input[axis], strides.at(axis - 2)}));
}

void add_operand(onnx::GraphProto& graph, const std::string& name, const Operand& operand) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  auto& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(operand.type);
  auto& shape = *type.mutable_shape();
  for (const std::int64_t side : *operand.shape) shape.add_dim()->set_dim_value(side);
  if (!operand.values || std::ssize(*operand.values) > kMostFolded || operand.type == TensorProto::FLOAT16 ||
      operand.type == TensorProto::BFLOAT16)
    return;
  TensorProto& constant = *graph.add_initializer();
  constant.set_name(name);
  constant.set_data_type(operand.type);
  constant.mutable_dims()->Add(operand.shape->begin(), operand.shape->end());
  for (const Element value : *operand.values) {
    if (operand.type == TensorProto::INT64)
      constant.add_int64_data(static_cast<std::int64_t>(value));
    else if (operand.type == TensorProto::FLOAT)
      constant.add_float_data(static_cast<float>(value));
    else if (operand.type == TensorProto::DOUBLE)
      constant.add_double_data(static_cast<double>(value));
    else
      constant.add_int32_data(static_cast<std::int32_t>(value));
  }
}

/// ONNX's inference rounds towards zero, and so counts one window where none fits.
void require_room_for_window(const Node& node, const std::vector<Operand>& operands) {
  if (node.text("auto_pad", "").starts_with("SAME") || (!is_pool(node) && node.op != "Conv")) return;
  if (node.number("ceil_mode", 0) != 0 && !pads_itself(node)) return;
  const Shape& input = *operands.at(0).shape;
  const Shape window = is_pool(node) ? node.integers("kernel_shape", {}) : *operands.at(1).shape;
  const std::size_t axes = input.size() - 2;
  const Shape dilations = node.integers("dilations", Shape(axes, 1)),
              pads = node.integers("pads", Shape(2 * axes));
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const Element reach = Element{1} * (window.at(window.size() - axes + axis) - 1) * dilations.at(axis);
    if (reach - pads.at(axis) - pads.at(axes + axis) >= input[axis + 2])
      throw std::runtime_error("its window is larger than its padded input");
  }
}

}  // namespace

std::vector<onnx::ValueInfoProto> infer_outputs(const onnx::ModelProto& model, const onnx::NodeProto& proto,
                                                const Node& node, const std::vector<Operand>& operands) {
  onnx::ModelProto single;
  single.set_ir_version(onnx::IR_VERSION);
  *single.mutable_opset_import() = model.opset_import();
  onnx::GraphProto& graph = *single.mutable_graph();
  std::set<std::string> added{""};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (added.insert(node.inputs[i]).second) add_operand(graph, node.inputs[i], operands[i]);
  }
  onnx::NodeProto& copy = *graph.add_node() = proto;
  if (copy.domain() == "ai.onnx") copy.clear_domain();
  for (auto& each : *single.mutable_opset_import()) {
    if (each.domain() == "ai.onnx") each.clear_domain();
    // Runtimes drop a last window that would start in the padding. ONNX says so only from opset 22 on.
    if (each.domain().empty() && is_pool(node)) each.set_version(std::max(opset_of(model), 22));
  }
  spell_out_defaults(copy, node, opset_of(model));
  if (pads_itself(node)) follow_auto_pad(copy, node, operands.at(0).shape.value());
  // A subgraph reads tensors that are not among the operands, so an error there is no fault of the node.
  const onnx::ShapeInferenceOptions options(/*check_type_val=*/false, node.captures.empty() ? 1 : 0);
  onnx::shape_inference::InferShapes(single, onnx::OpSchemaRegistry::Instance(), options);
  require_room_for_window(node, operands);
  return {graph.value_info().begin(), graph.value_info().end()};
}

std::string doubt_about(const Node& node, const std::vector<Operand>& operands, const Shape& output) {
  if (node.number("ceil_mode", 0) != 0 && pads_itself(node)) return "ceil_mode has no effect beside auto_pad";
  if (is_pool(node) && node.text("auto_pad", "").starts_with("SAME") &&
      count_of(node.integers("dilations", {})) != 1)
    return "auto_pad allows for its dilations";
  if (is_same_transpose(node)) return "with auto_pad, each side is the input's times the stride";
  if (node.op != "Resize" && node.op != "Upsample") return {};
  const std::size_t place = operands.size() > 2 ? 2 : 1;
  if (place >= operands.size() || !operands[place].values || !operands[0].shape) return {};
  const Shape &input = *operands[0].shape, axes = node.integers("axes", {});
  const Elements& scales = *operands[place].values;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const std::size_t axis = i < axes.size() ? (axes[i] + input.size()) % input.size() : i;
    if (axis < std::min(input.size(), output.size()) &&
        std::floor(static_cast<float>(input[axis] * scales[i])) != static_cast<float>(output[axis]))
      return "a side times its scale is just below a whole number, and is rounded down";
  }
  return {};
}

}  // namespace tilesmith::importing
