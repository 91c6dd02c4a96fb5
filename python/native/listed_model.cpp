#include "python/native/listed_model.hpp"

#include "core/base/lists.hpp"
#include "python/native/requests.hpp"

namespace tilesmith::python {
namespace {

constexpr const char* kBatch = "batch";

/// A negative side is that many times the batch.
importing::Shape shape_at(const Json& tensor, std::int64_t batch) {
  return transformed(tensor.at("shape").get<importing::Shape>(),
                     [batch](std::int64_t side) { return side < 0 ? -side * batch : side; });
}

template <class Element>
std::vector<Element> elements_of(const Json& tensor) {
  const auto* first = pointer_in<const Element>(tensor.at("address"));
  return {first, first + importing::count_of(shape_at(tensor, 1))};
}

/// Constants of a floating type are stored as f32. The others are f64, and count as arithmetic of shapes.
importing::Tensor tensor_at(const Json& listed, std::int64_t batch) {
  importing::Tensor tensor{.shape = shape_at(listed, batch)};
  const std::string type = listed.at("type");
  const bool is_floating = type == "f32" || type == "f16" || type == "bf16";
  (is_floating ? tensor.dtype : tensor.other_type) = type;
  tensor.is_stored = listed.contains("address");
  if (tensor.is_stored && !is_floating) tensor.values = elements_of<double>(listed);
  return tensor;
}

}  // namespace

// Unless the batch is dynamic, all of a call is one item, so the model may treat its axes in any way.
std::map<std::string, std::vector<importing::Side>> ListedModel::input_sides() const {
  std::map<std::string, std::vector<importing::Side>> sides;
  for (const std::string name : listing_.at("inputs")) {
    sides[name];
    if (listing_.at("has_batch")) sides[name].push_back({.name = kBatch});
  }
  return sides;
}

importing::Graph ListedModel::graph(const std::map<std::string, std::int64_t>& sizes,
                                    bool /*folds_tables*/) const {
  importing::Graph graph{
      .inputs = listing_.at("inputs"), .outputs = listing_.at("outputs"), .opset = listing_.at("opset")};
  for (const Json& tensor : listing_.at("tensors"))
    graph.tensors[tensor.at("name")] = tensor_at(tensor, sizes.contains(kBatch) ? sizes.at(kBatch) : 1);
  for (const Json& node : listing_.at("nodes")) {
    graph.nodes.push_back({.name = node.at("name"),
                           .op = node.at("op"),
                           .inputs = node.at("inputs"),
                           .outputs = {node.at("output").get<std::string>()},
                           .numbers = node.at("numbers"),
                           .texts = node.at("texts")});
  }
  return graph;
}

std::vector<float> ListedModel::values(const std::string& tensor) const {
  const Json& all = listing_.at("tensors");
  return elements_of<float>(*std::ranges::find_if(
      all, [&](const Json& each) { return each["name"].get_ref<const std::string&>() == tensor; }));
}

}  // namespace tilesmith::python
