#pragma once

#include <memory>
#include <nlohmann/json.hpp>

#include "models/array.hpp"
#include "models/graph/formula.hpp"
#include "models/window.hpp"

// The graph that every reader of models builds, and that becomes a [[network]]. It describes one item of a
// batch. At first its tensors have the model's axes, in no particular layout. After `choose_layouts`, each is
// dense in memory, and each operation is one step of the network.

namespace tilesmith::importing::graph {

/// A place in `Graph::tensors`.
using TensorId = std::size_t;

struct Tensor {
  Shape shape;
  std::string dtype;
  std::shared_ptr<const Array> constant;  ///< Null unless it is one. Its own shape does not count.
  bool is_per_token = false;              ///< It grows with the graph's `max_length`.

  bool is_integer() const { return dtype.starts_with('i') || dtype.starts_with('u'); }
};

/// An input of an operation.
struct Use {
  TensorId tensor = 0;
  View view;
  /// For a pointwise operation: "part" (of its concat), "pad", "resize" or "gather". Without one, the view
  /// has the operation's shape. After `choose_layouts`, the "indices" of a gather follow it, and its
  /// settings have its axis. For an epilogue: the kind of operand. For an attention: the plugin's buffer.
  std::string method;
  Json settings;  ///< Of a pad, a resize or a resized part, as the pointwise plugin takes them. Each list
                  ///< follows the axes.
};

enum class Kind {
  view,         ///< Reorders or picks elements. It costs nothing until a reader needs them dense.
  pointwise,    ///< The `formula` of its inputs. The variable of the first "part" stands for the concat.
  convolution,  ///< Of [images, channels, height, width], with `keys.groups`.
  linear,       ///< Along the last axis.
  quantised,    ///< The same with the plugin's `keys`. Its weights are the scales of its `fixed_weights`.
  mlp,          ///< Linear layers: the `hidden` ones, and then the operation's own.
  pool,         ///< `keys.kind` of each `window` of such images.
  reduction,    ///< `keys.kind` over `axes`. It is laid out as a pool.
  norm,         ///< `keys.kind` over `axes`.
  attention,    ///< With the plugin's `keys` and layouts. Its weights are a constant bias.
};

struct Operation {
  Kind kind = Kind::pointwise;
  std::string name;
  std::vector<Use> inputs;
  TensorId output = 0;
  /// For all but pointwise operations, this is the epilogue: variable 0 is the result with its bias, and the
  /// other variables are the further inputs.
  Formula formula = Formula::input(0);
  Shape axes;  ///< Also the one of a concat or a gather.
  Window window;
  Affine affine;  ///< A norm's weights are its scale. Either part may be empty.
  Json keys =
      Json::object();  ///< After `choose_layouts`, the plugin's, for one item and without the epilogue.
  std::vector<Affine> hidden;
  std::vector<FixedWeights> fixed_weights;

  bool is_gemm() const { return kind == Kind::linear || kind == Kind::quantised; }

  /// Whether it is pointwise, and reads each input with strides alone.
  bool is_plain() const;
  bool has_epilogue() const { return formula != Formula::input(0); }
  bool has_only_activation() const { return formula.is_activation() && formula.operations() == 1; }

  /// Keeps these axes of a pointwise operation, in this order.
  void transpose(const Shape& order);
};

/// An input or an output of the model, as its caller sees one item of it.
struct Port {
  std::string name;
  TensorId tensor = 0;
  Shape shape;
  std::string dtype;
  bool has_batch_axis = true;  ///< In the model. The network gives it one in any case.
  bool has_past_axis = false;  ///< In the model, it grows with the tokens in the cache.
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;  ///< In running order.
  std::vector<Port> inputs, outputs;
  std::optional<TensorId> past;  ///< For a model with a cache, the input that counts the tokens in it.
  std::vector<Port> caches;      ///< The keys and values that attentions read and add to.
  std::int64_t max_length = 0;   ///< If not 0, its shapes are for this length, and any less will do too.

  TensorId add(Tensor tensor);
  TensorId add_constant(Array array);
  std::int64_t count(TensorId tensor) const { return count_of(tensors[tensor].shape); }
  const Shape& shape(const Operation& operation) const { return tensors[operation.output].shape; }
  /// All of a tensor, in order.
  Use whole(TensorId tensor) const { return {tensor, View::dense(tensors[tensor].shape)}; }
  bool is_whole(const Use& use) const { return use.view.is_dense(count(use.tensor)); }

  /// Null for an input or a constant.
  const Operation* maker(TensorId tensor) const;
  std::vector<const Operation*> readers(TensorId tensor) const;
  bool is_output(TensorId tensor) const;
  /// Null unless one operation reads it, and the caller does not.
  const Operation* sole_reader(TensorId tensor) const;
  /// The same elements before any views, and before each cast or product with a number that `passes`. A cast
  /// counts as a product with 1.
  Use source(Use use, const std::function<bool(double factor)>& passes) const;
  /// Whether these inputs give the same values.
  bool reads_alike(const std::vector<Use>& some, const std::vector<Use>& others) const;

  /// Offers each operation the maker of each input that it alone reads. If `fuse` gives true, the reader has
  /// been made to do the work of both, and the maker is dropped. Repeats until nothing changes.
  void fuse_pairs(const std::function<bool(Operation& maker, Operation& reader)>& fuse);
  /// For `fuse`: the `maker` takes the reader's place, and writes its output.
  static void replace_with_maker(Operation& reader, Operation& maker);
  void remove_unused();
};

/// [outer, channels, inner] of the output of a convolution, a linear layer or a norm that has been laid out.
Shape channel_sides(const Graph& graph, const Operation& layer);

/// Whether the `reader` is plain, and takes each element of `tensor` once, in order.
bool reads_in_order(const Graph& graph, const Operation& reader, TensorId tensor);

}  // namespace tilesmith::importing::graph
