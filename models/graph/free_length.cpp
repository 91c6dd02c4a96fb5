#include "models/graph/free_length.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/base/text.hpp"

namespace tilesmith::importing::graph {
namespace {

/// Whether `whole` begins with `part` along each axis. Tables may have been computed in another type.
bool begins_with(const Array& whole, const Array& part) {
  if (whole.shape == part.shape && whole.values == part.values) return true;
  if (!std::ranges::equal(part.shape, whole.shape, std::less_equal()) || part.values.empty()) return false;
  const auto is_close = [](float a, float b) {
    return a == b || std::abs(a - b) <= 0x1p-20F * std::max(1.0F, std::abs(a));
  };
  return std::ranges::equal(whole.viewed({part.shape, View::dense(whole.shape).strides}).values, part.values,
                            is_close);
}

bool is_same(const Affine& a, const Affine& b) {
  return a.weights.values == b.weights.values && a.bias == b.bias;
}

/// Gives a pointwise operation the length as its first axis. False if the tokens are not outermost.
bool put_tokens_first(Graph& graph, Operation& operation, std::int64_t length) {
  constexpr std::size_t kMostAxes = 8;
  Shape& sides = graph.tensors[operation.output].shape;
  if (sides.front() == length) return true;
  if (sides.front() % length != 0 || !operation.is_plain() || sides.size() == kMostAxes) return false;
  sides.front() /= length;
  sides.insert(sides.begin(), length);
  for (Use& use : operation.inputs) use.view = use.view.reshaped(sides).value();
  return true;
}

/// Whether it is the mean of so many rows that lie one after another.
bool averages_tokens(const Operation& operation, std::int64_t length) {
  const Json& keys = operation.keys;
  return operation.kind == Kind::pool && keys["kind"] == "average" && keys["size"] == "global" &&
         keys["batch"] == 1 && (keys["layout"] == "nhwc" || keys["channels"] == 1) &&
         keys["height"].get<std::int64_t>() * keys["width"].get<std::int64_t>() == length;
}

class LengthFinder {
 public:
  LengthFinder(Graph& graph, std::int64_t most, Graph& other, std::int64_t few)
      : graph_(graph), other_(other), most_(most), few_(few) {}

  void run() {
    for (const auto ports : {&Graph::inputs, &Graph::caches}) {
      for (std::size_t i = 0; i < (graph_.*ports).size(); ++i) {
        if (!graph_.readers((graph_.*ports)[i].tensor).empty())
          pair_ports((graph_.*ports)[i], (other_.*ports).at(i));
      }
    }
    for (std::size_t i = 0; i < graph_.operations.size(); ++i) {
      name_ = graph_.operations[i].name;
      require(i < other_.operations.size(), kOtherSteps);
      pair_operations(graph_.operations[i], other_.operations[i]);
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i)
      pair_ports(graph_.outputs[i], other_.outputs.at(i));
    graph_.max_length = most_;
  }

 private:
  static constexpr const char* kOtherSteps = "the model has other steps here at another length";
  static constexpr const char* kOtherWeights = "its constants change with the length";
  static constexpr const char* kAlongTokens =
      "it works along the tokens, which only an attention, a sum or a mean can";

  void require(bool holds, const char* otherwise) const {
    if (holds) return;
    throw InputError(printable(fmt::format(
        "'{}' cannot have a free length: {}; give one --length, and no --max-length", name_, otherwise)));
  }

  bool is_per_token(TensorId tensor) const { return graph_.tensors[tensor].is_per_token; }
  bool is_in_proportion(std::int64_t large, std::int64_t small) const {
    return large % most_ == 0 && small % few_ == 0 && large / most_ == small / few_;
  }

  /// Whether two shapes are the same, but for a first side that is the length.
  bool agree(Shape large, const Shape& small, bool has_length) const {
    if (has_length && (large.empty() || std::exchange(large.front(), few_) != most_)) return false;
    return large == small;
  }

  void pair_tensors(TensorId tensor, TensorId twin) {
    const std::int64_t count = graph_.count(tensor), other_count = other_.count(twin);
    require(twins_.try_emplace(tensor, twin).first->second == twin &&
                graph_.tensors[tensor].dtype == other_.tensors[twin].dtype,
            kOtherSteps);
    require(count == other_count || is_in_proportion(count, other_count),
            "its size is not in proportion to the length");
    graph_.tensors[tensor].is_per_token = count != other_count;
  }

  void pair_ports(const Port& port, const Port& twin) {
    name_ = port.name;
    pair_tensors(port.tensor, twin.tensor);
    require(agree(port.shape, twin.shape, is_per_token(port.tensor)),
            "the length must be its first axis after the batch");
  }

  void pair_operations(Operation& operation, Operation& twin) {
    require(operation.kind == twin.kind && operation.inputs.size() == twin.inputs.size(), kOtherSteps);
    pair_tensors(operation.output, twin.output);
    for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
      const Use &use = operation.inputs[i], &alike = twin.inputs[i];
      require(use.method == alike.method && use.settings == alike.settings &&
                  (graph_.tensors[use.tensor].constant ? other_.tensors[alike.tensor].constant != nullptr
                                                       : twins_.at(use.tensor) == alike.tensor),
              kOtherSteps);
    }
    if (operation.kind == Kind::pointwise) {
      const Formula length = Formula::input(operation.inputs.size());
      name_length(operation.formula, twin.formula, length);
      pair_pointwise(operation, twin);
    } else if (operation.kind == Kind::attention) {
      pair_attentions(operation, twin);
    } else if (!averages_tokens(operation, most_) || !averages_tokens(twin, few_)) {
      pair_layers(operation, twin);
    }
    require(operation.formula == twin.formula, kOtherWeights);
  }

  /// Puts the `variable` wherever both formulas have their length as a number, as a sum over the tokens does.
  void name_length(Formula& formula, Formula& twin, const Formula& variable) const {
    if (formula == static_cast<double>(most_) && twin == static_cast<double>(few_)) formula = twin = variable;
    for (std::size_t i = 0; i < std::min(formula.arguments.size(), twin.arguments.size()); ++i)
      name_length(formula.arguments[i], twin.arguments[i], variable);
  }

  void pair_constants(const Use& use, const Use& twin) const {
    require(begins_with(graph_.tensors[use.tensor].constant->viewed(use.view),
                        other_.tensors[twin.tensor].constant->viewed(twin.view)),
            kOtherWeights);
  }

  void pair_pointwise(Operation& operation, Operation& twin) {
    const bool has_length = is_per_token(operation.output);
    require(
        !has_length || (put_tokens_first(graph_, operation, most_) && put_tokens_first(other_, twin, few_)),
        kAlongTokens);
    require(agree(graph_.shape(operation), other_.shape(twin), has_length) && operation.axes == twin.axes &&
                (!has_length || !contains(operation.axes, 0)),
            kAlongTokens);
    for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
      Use& use = operation.inputs[i];
      const Use& alike = twin.inputs[i];
      require(agree(use.view.shape, alike.view.shape, walks_length(graph_, operation, use)), kAlongTokens);
      if (graph_.tensors[use.tensor].constant) {
        pair_constants(use, alike);
        continue;
      }
      require(use.view.strides == alike.view.strides, kAlongTokens);
      if (use.view.offset != alike.view.offset) {
        use.view.offset -= graph_.count(use.tensor);
        require(is_per_token(use.tensor) && use.view.offset == alike.view.offset - other_.count(alike.tensor),
                kAlongTokens);
      }
      require(!is_per_token(use.tensor) || fits_one_token(operation, use),
              "it reads a token that a call of one token does not have");
    }
  }

  /// A negative offset counts from the end.
  bool fits_one_token(const Operation& operation, const Use& use) const {
    const View& view = use.view;
    const std::int64_t count = graph_.count(use.tensor) / most_;
    std::int64_t first = view.offset < 0 ? count + view.offset : view.offset, last = first;
    for (std::size_t axis = walks_length(graph_, operation, use) ? 1 : 0; axis < view.shape.size(); ++axis) {
      const std::int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
      (reach < 0 ? first : last) += reach;
    }
    return first >= 0 && last < count;
  }

  void pair_attentions(const Operation& attention, const Operation& twin) const {
    Json keys = attention.keys;
    if (is_per_token(attention.output) && keys["length"] == most_) keys["length"] = few_;
    require(keys == twin.keys, "its masks or its number of keys do not simply follow the length");
    require(!contains(attention.inputs, "bias", &Use::method) || !is_per_token(attention.output),
            "its bias is computed");
    require(begins_with(attention.affine.weights, twin.affine.weights), kOtherWeights);
  }

  /// Each row or image is computed on its own, so their number is all that may change.
  void pair_layers(const Operation& layer, const Operation& twin) const {
    const char* key = layer.is_gemm() ? "m" : layer.kind == Kind::norm ? "rows" : "batch";
    Json keys = layer.keys;
    if (is_per_token(layer.output) && is_in_proportion(keys.at(key), twin.keys.at(key)))
      keys[key] = twin.keys[key];
    require(keys == twin.keys, kAlongTokens);
    require(is_same(layer.affine, twin.affine) && std::ranges::equal(layer.hidden, twin.hidden, is_same),
            kOtherWeights);
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (graph_.tensors[layer.inputs[i].tensor].constant) pair_constants(layer.inputs[i], twin.inputs[i]);
    }
  }

  Graph &graph_, &other_;
  std::int64_t most_, few_;
  std::string name_;  ///< Of the step or the port at hand.
  std::map<TensorId, TensorId> twins_;
};

}  // namespace

bool walks_length(const Graph& graph, const Operation& pointwise, const Use& use) {
  return graph.tensors[pointwise.output].is_per_token &&
         !(use.method == "gather" && use.settings["axis"] == 0);
}

void free_length(Graph& graph, std::int64_t most, Graph& other, std::int64_t few) {
  LengthFinder(graph, most, other, few).run();
}

}  // namespace tilesmith::importing::graph
