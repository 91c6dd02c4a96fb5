#pragma once

#include "models/graph/builder.hpp"
#include "models/site.hpp"
#include "models/translate/items.hpp"

namespace tilesmith::importing {

using graph::Formula;
using graph::TensorId;

/// What the rule for an operator works with. Whatever cannot be done throws LeftAlone.
class Translator {
 public:
  Translator(const Items& model, graph::Builder& builder, std::map<std::string, TensorId>& tensors,
             const Node& current)
      : items(model), build(builder), node(current), tensors_(tensors) {}

  const Items& items;
  graph::Builder& build;
  const Node& node;
  /// A product that is too large to run as it is. The node is covered only if an attention takes its place.
  std::optional<TensorId> huge_product;

  bool has(std::size_t place) const { return !node.input(place).empty(); }
  int opset() const { return items.network().opset(); }
  Shape shape(std::size_t place) const { return items.shape(node.input(place)); }
  Shape output_shape() const { return items.shape(node.output()); }

  TensorId input(std::size_t place) { return tensor(node.input(place)); }
  TensorId tensor(const std::string& name);
  /// These `places`, plus `step` for each token in the cache.
  TensorId after_cache(const Array& places, double step = 1);
  /// An input that must be a constant.
  const Array& weights(std::size_t place);
  /// An input that picks from an axis of this `side`. If it is a constant, none of its values is negative.
  TensorId indices(std::size_t place, std::int64_t side);
  /// A short list that is an input, or in older opsets an attribute. Empty if the node has neither.
  std::vector<double> numbers(std::size_t place, const std::string& attribute) const;

  /// An axis of an input along which the node works, which may count from the end. It must not be the batch.
  std::size_t axis(double number, std::size_t place = 0) const;
  /// Those of the first input from this one on.
  Shape axes_from(double first) const;
  /// The same for each of these, in rising order.
  Shape axes(const std::vector<double>& numbers) const;
  /// An input that broadcasts to the output. Each item must then meet only its own part.
  TensorId broadcast_input(std::size_t place);

  /// For the outputs after the first, which the rule returns.
  void define(const std::string& name, TensorId tensor);

 private:
  TensorId positions(const std::string& name);

  std::map<std::string, TensorId>& tensors_;
};

[[noreturn]] void refuse_mixing_items();

inline constexpr const char* kHugeProduct =
    "neither factor is one stored matrix, and outside an attention such a product may have at most 2^24 "
    "terms for each item";

using Rule = std::function<TensorId(Translator&)>;
using Rules = std::map<std::string, Rule>;

// By operator.
Rules elementwise_rules();
Rules copy_rules();
Rules layer_rules();
Rules attention_rules();

}  // namespace tilesmith::importing
