#pragma once

#include <map>

#include "models/graph/graph.hpp"

namespace tilesmith::importing::graph {

/// What a reader of models calls for each of its operators. The arguments must fit each other. An operation
/// on constants alone is computed at once, where the host can, and gives a constant.
class Builder {
 public:
  using Factors = std::pair<TensorId, TensorId>;

  /// The operations that follow are named after `name`, and give tensors of this type.
  void begin(std::string name, std::string dtype);

  const std::string& dtype() const { return dtype_; }
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  Shape shape(TensorId x) const { return graph_.tensors[x].shape; }
  /// Null unless it is a constant.
  const Array* values(TensorId x) const { return graph_.tensors[x].constant.get(); }

  TensorId constant(Array array) { return graph_.add_constant(std::move(array)); }
  /// The elements that `view` visits, in its shape.
  TensorId view(TensorId x, const View& view);
  TensorId reshape(TensorId x, const Shape& sides) { return view(x, View::dense(sides)); }
  TensorId transpose(TensorId x, const Shape& order);
  TensorId slice(TensorId x, std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);

  /// To the type of the operations at hand.
  TensorId convert(TensorId x);
  /// What `operations` gives, with the tensors that it adds in this type.
  TensorId in_type(const std::string& dtype, const std::function<TensorId()>& operations);
  /// For values that a narrow type could not hold.
  TensorId in_f32(const std::function<TensorId()>& operations) { return in_type("f32", operations); }

  /// The inputs broadcast as in NumPy.
  TensorId pointwise(const Formula& formula, const std::vector<TensorId>& inputs);
  TensorId concat(const std::vector<TensorId>& parts, std::size_t axis);
  /// To these `sides`. `method` and `settings` are those of a `Use`.
  TensorId resample(TensorId x, const Shape& sides, const std::string& method, Json settings);
  /// The axes of `indices` take the place of `axis`. Constant indices lie within it, and are not negative.
  TensorId gather(TensorId x, std::size_t axis, TensorId indices);
  /// With one index for each element of the result, which `walk` finds.
  TensorId gather_elements(TensorId x, std::size_t axis, TensorId indices, const View& walk);

  /// The weights are [filters, channels / groups, height, width].
  TensorId convolution(TensorId x, Affine affine, const Window& window, std::int64_t groups);
  /// The weights are [channels, filters / groups, height, width]. The padding before each axis is cut off,
  /// and then whatever lies beyond the output's `sides`.
  TensorId transposed_convolution(TensorId x, const Affine& affine, const Window& window, std::int64_t groups,
                                  const Shape& sides);
  /// NumPy's matmul of two tensors with two axes or more.
  TensorId product(TensorId a, TensorId b);
  /// Those of a product that was not a linear layer.
  std::optional<Factors> factors(TensorId product) const;
  /// `keys` are the pool plugin's: kind, ceil_mode and count_padding.
  TensorId pool(TensorId x, const Window& window, Json keys, const Shape& sides);
  /// `kind` is "average", "sum", "max" or "min". The axes stay, with a size of 1.
  TensorId reduction(TensorId x, const std::string& kind, const Shape& axes);
  /// `keys` are the norm plugin's: kind and epsilon. "group" adds groups, and the channels that they divide.
  TensorId norm(TensorId x, const Shape& axes, Json keys);
  /// Any other operation, whose output has these `sides`.
  TensorId add(Operation operation, const Shape& sides);

 private:
  std::optional<TensorId> signed_pairs(const std::vector<TensorId>& parts, std::size_t axis);
  TensorId linear(TensorId x, Affine affine);

  Graph graph_;
  std::string name_, dtype_;
  std::map<TensorId, Factors> factors_;
};

/// The shape that these broadcast to.
Shape broadcast_shape(const std::vector<Shape>& shapes);

}  // namespace tilesmith::importing::graph
