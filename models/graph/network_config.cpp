#include "models/graph/network_config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "models/graph/blocks.hpp"
#include "models/layer_list.hpp"
#include "models/rounding.hpp"

namespace tilesmith::importing::graph {
namespace {

constexpr const char* kNetworkName = "model";

template <class Element, class Encode>
std::string encoded(const std::vector<float>& values, const Encode& encode) {
  std::string bytes(values.size() * sizeof(Element), '\0');
  char* to = bytes.data();
  for (const float value : values) {
    const Element element = encode(value);
    std::memcpy(to, &element, sizeof element);
    to += sizeof element;
  }
  return bytes;
}

NamedTensor stored_tensor(const std::string& name, const Weights& weights) {
  const std::string& dtype = weights.dtype;
  const std::vector<float>& values = weights.array.values;
  NamedTensor tensor{name, Json(dtype).get<DataType>(), weights.array.shape};
  if (dtype == "u8") {
    tensor.bytes =
        encoded<std::uint8_t>(values, [](float value) { return static_cast<std::uint8_t>(value); });
    return tensor;
  }
  if (dtype == "f32" || dtype == "i32") {
    tensor.bytes = dtype == "f32" ? encoded<float>(values, [](float value) { return value; })
                                  : encoded<std::int32_t>(
                                        values, [](float value) { return static_cast<std::int32_t>(value); });
    return tensor;
  }
  const double largest = largest_in(dtype);
  const auto round = dtype == "f16" ? f16_bits : bf16_bits;
  tensor.bytes = encoded<std::uint16_t>(values, [&](float value) {
    if (std::abs(value) > largest && std::isfinite(value) && std::isinf(rounded_to(dtype, value))) {
      throw InputError(fmt::format("the weights '{}' hold {}, which is too large for {}; use --dtype {}",
                                   name, value, dtype, dtype == "f16" ? "bf16 or f32" : "f32"));
    }
    return round(value);
  });
  return tensor;
}

/// An export's functions take a model's inputs and outputs by these names.
std::string identifier_for(const std::string& name, const char* kind) {
  std::string plain = name;
  std::ranges::replace_if(
      plain, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  plain.erase(0, plain.find_first_not_of('_'));
  return plain.empty() || std::isdigit(static_cast<unsigned char>(plain[0])) != 0
             ? fmt::format("{}_{}", kind, plain)
             : plain;
}

class NetworkWriter {
 public:
  NetworkWriter(Graph& graph, const Shape& batches, const Shape& lengths)
      : graph_(graph), batches_(batches), lengths_(lengths) {}

  NetworkConfig write(const Choices& choices, const std::string& weights_file) && {
    Json& network = config_.network = {{"name", kNetworkName}, {"batch", batches_}};
    if (graph_.max_length > 0) network.update({{"length", lengths_}, {"max_length", graph_.max_length}});
    network["weights"] = weights_file;
    Json shapes = Json::object();
    std::erase_if(graph_.inputs, [&](const Port& port) { return graph_.readers(port.tensor).empty(); });
    if (graph_.inputs.empty())
      throw InputError("its outputs do not depend on its inputs, so there is nothing to run");
    network["inputs"] = name_ports(graph_.inputs, "input", shapes);
    if (!graph_.caches.empty()) network["cache"] = name_ports(graph_.caches, "cache", shapes);
    network["outputs"] = name_ports(graph_.outputs, "output", shapes);
    network["shapes"] = shapes;
    for (const Port& port : graph_.inputs) {
      if (port.has_batch_axis) continue;
      config_.notes.push_back(fmt::format(
          "the input '{}' has no batch axis in the model, but the items of a network share no input; pass "
          "it as [batch, {}], with one copy for each item",
          port.name, fmt::join(port.shape, ", ")));
    }
    const std::vector<Block> blocks =
        find_blocks(graph_, choices);  // While the operations have their weights.
    for (Operation& operation : graph_.operations) {
      operation.name = unused_name(operation.name, used_names_);
      names_.try_emplace(operation.output, operation.name);
      const Step step = step_of(graph_, operation, choices);
      std::vector<Binding> outputs{{"y", operation.output}};
      outputs.insert(outputs.end(), step.updated.begin(), step.updated.end());
      Json table = step_table(operation.name, step, outputs);
      for (const Weights& weights : step.weights)
        config_.weights.push_back(stored_tensor(operation.name + "." + weights.buffer, weights));
      if (!step.weights.empty()) table["weights"] = operation.name;
      network["steps"].push_back(table);
    }
    for (const Block& block : blocks) network["fused"].push_back(block_table(block));
    if (config_.weights.empty()) network.erase("weights");
    config_.layers = layers_.tables();
    return std::move(config_);
  }

 private:
  Json name_ports(const std::vector<Port>& ports, const char* kind, Json& shapes) {
    Json names = Json::array();
    for (const Port& port : ports) {
      std::string name = identifier_for(port.name, kind);
      while (shapes.contains(name)) name += '_';
      if (name != port.name && &ports != &graph_.caches)
        config_.notes.push_back(
            fmt::format("the {} '{}' is called '{}' in the network", kind, port.name, name));
      used_names_.insert(name);
      names.push_back(names_[port.tensor] = name);
      shapes[name] = port.shape;
      if (graph_.tensors[port.tensor].is_per_token) shapes[name][0] = "length";
    }
    return names;
  }

  /// Adds the step's layer too, at each batch and length.
  Json step_table(const std::string& name, const Step& step, const std::vector<Binding>& outputs) {
    const auto tensors = [&](const std::vector<Binding>& bindings) {
      Json table = Json::object();
      for (const Binding& binding : bindings) table[binding.buffer] = names_.at(binding.tensor);
      return table;
    };
    Json keys = step.keys, table{{"layer", ""}, {"inputs", tensors(step.inputs)}};
    keys["overlap"] = true;
    const bool takes_length = keys.contains("max_length");
    const bool is_per_token = !takes_length && graph_.tensors[outputs[0].tensor].is_per_token;
    if (takes_length) keys["length"] = lengths_;
    const std::int64_t size =
        keys.at(dynamic_key(step.plugin)).get<std::int64_t>() / (is_per_token ? graph_.max_length : 1);
    for (const std::int64_t batch : batches_) {
      for (const std::int64_t length : is_per_token ? lengths_ : Shape{1}) {
        keys[dynamic_key(step.plugin)] = size * batch * length;
        table["layer"] = layers_.add(name, step.plugin, keys, Json::object());
      }
    }
    if (is_per_token) table["per_token"] = true;
    table[outputs.size() == 1 ? "output" : "outputs"] =
        outputs.size() == 1 ? Json(names_.at(outputs[0].tensor)) : tensors(outputs);
    if (size != 1) table["size"] = size;
    return table;
  }

  Json block_table(const Block& block) {
    const auto name_of_step = [&](TensorId output) { return graph_.maker(output)->name; };
    const std::string name = unused_name(name_of_step(block.replaces.front()) + ".block", used_names_);
    Json table = step_table(name, block.step, block.outputs);
    for (const auto& [buffer, step, buffer_of_step] : block.shared)
      table["weights"][buffer] = name_of_step(step) + "." + buffer_of_step;
    for (const Weights& weights : block.step.weights) {
      config_.weights.push_back(stored_tensor(name + "." + weights.buffer, weights));
      table["weights"][weights.buffer] = config_.weights.back().name;
    }
    table["replaces"] = transformed(block.replaces, [&](TensorId output) { return names_.at(output); });
    return table;
  }

  Graph& graph_;
  const Shape &batches_, &lengths_;
  NetworkConfig config_;
  LayerList layers_;
  std::map<TensorId, std::string> names_;
  std::set<std::string> used_names_{kNetworkName};
};

}  // namespace

NetworkConfig network_config(Graph graph, const Choices& choices, const Shape& batches, const Shape& lengths,
                             const std::string& weights_file) {
  return NetworkWriter(graph, batches, lengths).write(choices, weights_file);
}

}  // namespace tilesmith::importing::graph
