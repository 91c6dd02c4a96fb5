#include "models/graph/graph.hpp"

#include <algorithm>

#include "core/base/lists.hpp"

namespace tilesmith::importing::graph {

bool Operation::is_plain() const {
  return kind == Kind::pointwise && std::ranges::all_of(inputs, &std::string::empty, &Use::method);
}

void Operation::transpose(const Shape& order) {
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(index_in(order, axis));
  for (Use& use : inputs) {
    use.view = use.view.transposed(order);
    for (Json& list : use.settings) {
      if (list.is_array()) list = transformed(order, [&](std::int64_t axis) { return list[axis]; });
    }
  }
}

TensorId Graph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return tensors.size() - 1;
}

TensorId Graph::add_constant(Array array) {
  Shape shape = array.shape;
  return add({std::move(shape), "f32", std::make_shared<const Array>(std::move(array))});
}

const Operation* Graph::maker(TensorId tensor) const {
  return find_in(operations, tensor, &Operation::output);
}

std::vector<const Operation*> Graph::readers(TensorId tensor) const {
  std::vector<const Operation*> all;
  for (const Operation& operation : operations) {
    if (contains(operation.inputs, tensor, &Use::tensor)) all.push_back(&operation);
  }
  return all;
}

bool Graph::is_output(TensorId tensor) const {
  return contains(outputs, tensor, &Port::tensor);
}

const Operation* Graph::sole_reader(TensorId tensor) const {
  const auto all = readers(tensor);
  return all.size() == 1 && !is_output(tensor) ? all.front() : nullptr;
}

Use Graph::source(Use use, const std::function<bool(double factor)>& passes) const {
  for (const Operation* from = maker(use.tensor); from != nullptr; from = maker(use.tensor)) {
    const std::optional<double> factor = from->formula.factor_of(Formula::input(0));
    if (from->kind != Kind::view && (!from->is_plain() || !factor)) break;
    const std::optional<View> view = from->inputs[0].view.then(use.view);
    if (!view || (from->kind != Kind::view && !passes(*factor))) break;
    use = {from->inputs[0].tensor, *view};
  }
  return use;
}

bool Graph::reads_alike(const std::vector<Use>& some, const std::vector<Use>& others) const {
  return std::ranges::equal(some, others, [&](const Use& a, const Use& b) {
    const auto &first = tensors[a.tensor].constant, &second = tensors[b.tensor].constant;
    return a.view == b.view && a.method == b.method && a.settings == b.settings &&
           (a.tensor == b.tensor || (first && second && first->values == second->values));
  });
}

void Graph::fuse_pairs(const std::function<bool(Operation& maker, Operation& reader)>& fuse) {
  for (bool has_fused = true; has_fused;) {
    has_fused = false;
    std::vector<Operation*> makers(tensors.size());
    std::vector<int> reads(tensors.size());
    for (const Port& port : outputs) ++reads[port.tensor];
    const auto count_reads = [&](const Operation& operation, int change) {
      reads.resize(tensors.size());
      makers.resize(tensors.size());
      for (const Use& use : operation.inputs) reads[use.tensor] += change;
    };
    for (const Operation& operation : operations) count_reads(operation, 1);
    for (Operation& reader : operations) {
      makers[reader.output] = &reader;
      for (const TensorId tensor : transformed(reader.inputs, &Use::tensor)) {
        Operation* maker = makers[tensor];
        if (maker == nullptr || reads[tensor] != std::ranges::count(reader.inputs, tensor, &Use::tensor))
          continue;
        count_reads(*maker, -1);
        count_reads(reader, -1);
        if (fuse(*maker, reader)) {
          has_fused = true;
          *maker = {.output = tensor};
          makers[tensor] = nullptr;
        }
        count_reads(*maker, 1);
        count_reads(reader, 1);
      }
    }
    remove_unused();
  }
}

void Graph::replace_with_maker(Operation& reader, Operation& maker) {
  maker.output = reader.output;
  reader = std::move(maker);
}

void Graph::remove_unused() {
  std::vector<bool> is_needed(tensors.size());
  for (const Port& port : outputs) is_needed[port.tensor] = true;
  for (std::size_t place = operations.size(); place-- > 0;) {
    if (!is_needed[operations[place].output]) continue;
    for (const Use& use : operations[place].inputs) is_needed[use.tensor] = true;
  }
  std::erase_if(operations, [&](const Operation& operation) { return !is_needed[operation.output]; });
  for (TensorId tensor = 0; tensor < tensors.size(); ++tensor) {
    if (!is_needed[tensor]) tensors[tensor].constant.reset();
  }
}

Shape channel_sides(const Graph& graph, const Operation& layer) {
  const Json& keys = layer.keys;
  const std::int64_t count = graph.count(layer.output);
  const std::int64_t channels = keys.at(layer.kind == Kind::norm ? "columns"
                                        : layer.is_gemm()        ? "n"
                                                                 : "filters");
  if (layer.is_gemm() || keys.value("layout", "") == "nhwc") return {count / channels, channels, 1};
  const std::int64_t outer = keys.at(layer.kind == Kind::norm ? "rows" : "batch");
  return {outer, channels, count / outer / channels};
}

bool reads_in_order(const Graph& graph, const Operation& reader, TensorId tensor) {
  return reader.is_plain() && std::ranges::all_of(reader.inputs, [&](const Use& use) {
           return use.tensor != tensor || graph.is_whole(use);
         });
}

}  // namespace tilesmith::importing::graph
