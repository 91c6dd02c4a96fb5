#include <algorithm>
#include <map>
#include <utility>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

const Shape kChannelsLast{0, 2, 3, 1}, kChannelsFirst{0, 1, 2, 3};

/// How a tensor whose axes lie in memory in this `order` is walked.
View stored_in(const Shape& shape, const Shape& order) {
  return View::dense(picked(shape, order)).transposed(inverse_of(order));
}

/// A tensor that fills its buffer, as the buffer's axes.
struct Arrangement {
  TensorId buffer = 0;
  Shape sides;                  ///< From the outermost on.
  Shape order;                  ///< For each of them, its place in the tensor's own walk.
  std::vector<bool> is_marked;  ///< Whether it is part of one of the axes that were asked about.

  /// The counts of the runs of unmarked and marked sides in turn. There are at least four.
  Shape runs() const {
    Shape counts{1};
    for (std::size_t axis = 0; axis < sides.size(); ++axis) {
      if (sides[axis] > 1 && is_marked[axis] != (counts.size() % 2 == 0)) counts.push_back(1);
      counts.back() *= sides[axis];
    }
    counts.resize(std::max<std::size_t>(counts.size(), 4), 1);
    return counts;
  }

  /// The walk of a buffer that is laid out alike, but has `last` elements in the place of the marked sides.
  View without_marked(std::int64_t last) const {
    Shape kept = sides;
    for (std::size_t axis = 0; axis < sides.size(); ++axis) kept[axis] = is_marked[axis] ? 1 : kept[axis];
    kept.push_back(last);
    Shape walk = inverse_of(order);
    walk.push_back(std::ssize(sides));
    return View::dense(kept).transposed(walk);
  }
};

class Layouts {
 public:
  Layouts(Graph& graph, const Choices& choices) : graph_(graph), choices_(choices) {}

  void run() {
    for (TensorId tensor = 0; tensor < graph_.tensors.size(); ++tensor)
      places_.push_back(graph_.whole(tensor));
    for (Operation& operation : std::exchange(graph_.operations, {})) {
      name_ = operation.name;
      lay_out(operation);
    }
    std::vector<TensorId> taken = transformed(graph_.inputs, &Port::tensor);
    for (Port& port : graph_.outputs) {
      name_ = port.name;
      const Use place = places_[port.tensor];
      port.tensor = dense(place, port.dtype);
      if (contains(taken, port.tensor)) port.tensor = copy(place, port.dtype);
      taken.push_back(port.tensor);
    }
    graph_.remove_unused();
  }

 private:
  Shape shape(TensorId tensor) const { return graph_.tensors[tensor].shape; }
  std::string dtype(TensorId tensor) const { return graph_.tensors[tensor].dtype; }

  bool prefers_channels_last(TensorId tensor) const {
    return choices_.layout.empty() ? dtype(tensor) != "f32" || choices_.uses_tf32 : choices_.layout == "nhwc";
  }

  /// Adds the step. It writes a buffer with these `sides`, in which `walk` finds the elements of its tensor.
  void emit(Operation& operation, const Shape& sides, const View& walk) {
    const TensorId tensor = operation.output;
    operation.output = graph_.add({sides, dtype(tensor)});
    places_[tensor] = {operation.output, walk};
    graph_.operations.push_back(std::move(operation));
  }

  /// The plugin writes no integers but u8 and i32.
  TensorId copy(const Use& place, const std::string& type) {
    View view = place.view.coalesced();
    if (view.shape.empty()) view = {{1}, {0}, view.offset};
    const TensorId buffer = graph_.add({view.shape, type == "i64" || type == "i8" ? "i32" : type});
    graph_.operations.push_back(
        {.name = name_ + ".copy", .inputs = {{place.tensor, view}}, .output = buffer});
    return buffer;
  }

  bool is_ready(const Use& place, const std::string& type) const {
    return graph_.is_whole(place) && dtype(place.tensor) == type && !graph_.tensors[place.tensor].constant;
  }

  /// A buffer that holds just these elements, in this order and type. Readers share a copy.
  TensorId dense(const Use& place, const std::string& type) {
    if (is_ready(place, type)) return place.tensor;
    const View view = place.view.coalesced();
    const auto [found, is_new] =
        copies_.try_emplace({place.tensor, type, view.shape, view.strides, view.offset});
    if (is_new) found->second = copy(place, type);
    return found->second;
  }

  /// The order of a tensor's axes that is nearest to how it lies in memory.
  Shape axis_order(TensorId tensor) const {
    const Shape sides = shape(tensor);
    Shape own = axes_between(0, sides.size());
    const std::optional<View> view = places_[tensor].view.refined(sides);
    if (!view) return own;
    View finest{sides, Shape(sides.size())};
    const Shape origins = origins_of(view->shape, sides);
    for (std::size_t axis = 0; axis < origins.size(); ++axis) {
      std::int64_t &least = finest.strides[origins[axis]], stride = std::abs(view->strides[axis]);
      if (stride != 0 && (least == 0 || stride < least)) least = stride;
    }
    // An axis that has no stride could lie anywhere.
    const auto agrees = [&](const Shape& order) {
      Shape strides = picked(finest.strides, order);
      std::erase(strides, 0);
      return std::ranges::is_sorted(strides, std::greater());
    };
    if (sides.size() == 4 && prefers_channels_last(tensor) && agrees(kChannelsLast)) return kChannelsLast;
    return agrees(own) ? own : finest.memory_order();
  }

  /// Gives a tensor a buffer of its own, with its axes whole and in this `order`.
  void settle(TensorId tensor, const Shape& order) {
    const Shape sides = shape(tensor);
    std::optional<View> view = places_[tensor].view.then(View::dense(sides).transposed(order));
    if (!view) {
      places_[tensor] = {dense(places_[tensor], dtype(tensor)), View::dense(sides)};
      view = View::dense(sides).transposed(order);
    }
    places_[tensor] = {dense({places_[tensor].tensor, *view}, dtype(tensor)), stored_in(sides, order)};
  }

  /// Where the elements are that `walk` visits in a tensor. It is copied until they `suit` the reader, as
  /// they must once it is in its own order.
  Use read(TensorId tensor, const View& walk, const std::function<bool(const View&)>& suit = {}) {
    for (int tries = 0;; ++tries) {
      const std::optional<View> view = places_[tensor].view.then(walk);
      if (tries == 2 || (view && (!suit || suit(*view)))) return {places_[tensor].tensor, view.value()};
      settle(tensor, tries == 0 ? axis_order(tensor) : axes_between(0, shape(tensor).size()));
    }
  }

  Use read_in(TensorId tensor, const Shape& order) {
    return read(tensor, View::dense(shape(tensor)).transposed(order));
  }

  /// If the tensor does not fill a buffer, or not in a way that `suits`, the marked axes are moved to the end
  /// of a copy.
  Arrangement arrange(TensorId tensor, const Shape& marked, const std::string& type,
                      const std::function<bool(const Shape& runs)>& suits) {
    const Shape sides = shape(tensor);
    const auto arrangement_of = [&](const Use& place) -> std::optional<Arrangement> {
      const std::optional<View> view = place.view.refined(sides);
      if (!view) return std::nullopt;
      const Shape order = view->memory_order();
      if (!is_ready({place.tensor, view->transposed(order)}, type)) return std::nullopt;
      const Shape origins = picked(origins_of(view->shape, sides), order);
      return Arrangement{place.tensor, picked(view->shape, order), order,
                         transformed(origins, [&](std::int64_t axis) { return contains(marked, axis); })};
    };
    const auto copied_in = [&](const Shape& order) {
      return arrangement_of({dense(read_in(tensor, order), type), stored_in(sides, order)}).value();
    };
    if (auto found = arrangement_of(places_[tensor]); found && suits(found->runs())) return *found;
    Shape order = axis_order(tensor);
    Arrangement nearest = copied_in(order);
    if (suits(nearest.runs())) return nearest;
    std::erase_if(order, [&](std::int64_t axis) { return contains(marked, axis); });
    order.insert(order.end(), marked.begin(), marked.end());
    return copied_in(order);
  }

  void lay_out(Operation& operation) {
    switch (operation.kind) {
      case Kind::view:
        places_[operation.output] = read(operation.inputs[0].tensor, operation.inputs[0].view.coalesced());
        return;
      case Kind::pointwise:
        return operation.is_plain() ? lay_out_formula(operation) : lay_out_copy(operation);
      case Kind::convolution:
        return lay_out_convolution(operation);
      case Kind::linear:
        return lay_out_linear(operation);
      case Kind::quantised:
        return lay_out_quantised(operation);
      case Kind::mlp:  // A later pass makes these.
        return;
      case Kind::pool:
        return lay_out_pool(operation);
      case Kind::reduction:
        return lay_out_reduction(operation);
      case Kind::norm:
        return lay_out_norm(operation);
      case Kind::attention:
        return lay_out_attention(operation);
    }
  }

  /// It follows its first full input through memory, so a transpose passes through it.
  void lay_out_formula(Operation& operation) {
    const Shape own = shape(operation.output);
    const std::vector<Use> uses = operation.inputs;
    std::optional<Shape> common;
    for (bool settles = false; !common; settles = true) {
      for (std::size_t i = 0; i < uses.size(); ++i)
        operation.inputs[i] = read(uses[i].tensor, uses[i].view,
                                   [&](const View& view) { return !settles || view.shape == own; });
      common = common_shape(own, transformed(operation.inputs, &Use::view));
    }
    std::erase(*common, 1);
    if (common->empty()) common = {1};
    for (Use& use : operation.inputs) use.view = use.view.reshaped(*common).value();
    const auto is_full = [&](const Use& use) {
      return !graph_.tensors[use.tensor].constant && !contains(use.view.strides, 0);
    };
    // Tokens that came from an image may have their channels first, but the layers that follow want them
    // last.
    auto lead = std::ranges::find_if(operation.inputs, [&](const Use& use) {
      const Operation* maker = own.size() == 3 && is_full(use) ? graph_.maker(use.tensor) : nullptr;
      return maker != nullptr && graph_.is_whole(use) && graph_.shape(*maker).back() == own.back();
    });
    if (lead == operation.inputs.end()) lead = std::ranges::find_if(operation.inputs, is_full);
    const Shape order =
        lead == operation.inputs.end() ? axes_between(0, common->size()) : lead->view.memory_order();
    for (Use& use : operation.inputs) use.view = use.view.transposed(order);
    emit(operation, picked(*common, order), stored_in(*common, order));
  }

  /// A concat, a pad, a resize or a gather.
  void lay_out_copy(Operation& operation) {
    const Shape own = shape(operation.output);
    const auto weight = [&](const Use& use) {
      return use.method.empty() || graph_.tensors[use.tensor].constant ? 0 : graph_.count(use.tensor);
    };
    const Shape order = graph_.is_output(operation.output)
                            ? axes_between(0, own.size())
                            : axis_order(std::ranges::max(operation.inputs, {}, weight).tensor);
    Shape shown = order;
    std::erase_if(shown, [&](std::int64_t axis) {
      return own[axis] == 1 && operation.inputs[0].view.shape[axis] == 1 && !contains(operation.axes, axis) &&
             axis != order.back();
    });
    Shape sides = picked(own, shown);
    operation.transpose(shown);
    if (operation.inputs[0].method == "part") split_concat(operation, sides);
    for (Use& use : operation.inputs) {
      const Use place =
          read(use.tensor, use.view, [&](const View& view) { return view.shape == use.view.shape; });
      use.tensor = place.tensor;
      use.view = place.view;
    }
    // From here on, an operation may have several gathers.
    if (operation.inputs[0].method == "gather") {
      operation.inputs[0].settings = {{"axis", std::exchange(operation.axes, {}).front()}};
      operation.inputs[1].method = "indices";
    }
    emit(operation, sides, stored_in(own, order));
  }

  /// Splits a concat's axes where its parts need it, as after a channel shuffle or a transposed convolution.
  void split_concat(Operation& operation, Shape& sides) {
    for (const Use& part : operation.inputs) {
      const std::optional<View> view = places_[part.tensor].view.then(part.view);
      if (!view || view->shape.size() > 8) continue;
      const std::int64_t old_axis = operation.axes[0];
      const std::size_t axis = index_in(origins_of(view->shape, part.view.shape), old_axis);
      const std::int64_t unit = part.view.shape[old_axis] / view->shape[axis];
      if (std::ranges::any_of(operation.inputs,
                              [&](const Use& use) { return use.view.shape[old_axis] % unit != 0; }))
        continue;
      const auto split = [&](const Shape& old) {
        Shape finer = view->shape;
        finer[axis] = old[old_axis] / unit;
        return finer;
      };
      for (Use& use : operation.inputs) {
        // The parts' own axes are only split here, so each keeps one stride.
        use.view = use.view.reshaped(split(use.view.shape)).value();
      }
      sides = split(sides);
      operation.axes[0] = static_cast<std::int64_t>(axis);
    }
  }

  void lay_out_convolution(Operation& operation) {
    const TensorId x = operation.inputs[0].tensor;
    const Shape sides = shape(operation.output);
    const std::string type = dtype(operation.output);
    const bool is_nhwc = prefers_channels_last(operation.output);
    const Shape& order = is_nhwc ? kChannelsLast : kChannelsFirst;
    operation.keys = convolution_keys(is_nhwc ? "nhwc" : "nchw", shape(x), sides[1], operation.window,
                                      operation.keys["groups"]);
    Use place = read_in(x, order);
    // With few channels, the kernels gather their patches from either layout alike.
    if (!is_ready(place, type) && is_ready(places_[x], type) &&
        contains(graph_.inputs, places_[x].tensor, &Port::tensor) && shape(x)[1] <= 4 &&
        !operation.keys.contains("groups")) {
      place = places_[x];
      operation.keys["input_layout"] = "nchw";
    }
    operation.inputs = {graph_.whole(dense(place, type))};
    if (is_nhwc) operation.affine.weights = operation.affine.weights.transposed(order);
    emit(operation, picked(sides, order), stored_in(sides, order));
  }

  void lay_out_pool(Operation& operation) {
    const TensorId x = operation.inputs[0].tensor;
    const Shape from = shape(x), sides = shape(operation.output);
    const bool is_nhwc = axis_order(x) == kChannelsLast;
    const Shape& order = is_nhwc ? kChannelsLast : kChannelsFirst;
    const Window& window = operation.window;
    Json keys{{"layout", is_nhwc ? "nhwc" : "nchw"},
              {"batch", from[0]},
              {"channels", from[1]},
              {"height", from[2]},
              {"width", from[3]},
              {"size", shortest(window.size)},
              {"stride", shortest(window.stride)}};
    if (window.padding != Shape(4, 0)) keys["padding"] = shortest(window.padding);
    if (window.dilation != Shape{1, 1}) keys["dilation"] = shortest(window.dilation);
    keys.update(operation.keys);
    operation.keys = keys;
    operation.inputs = {graph_.whole(dense(read_in(x, order), dtype(operation.output)))};
    emit(operation, picked(sides, order), stored_in(sides, order));
  }

  /// The rows may lie in any order, and so may a row's terms, since the weights can follow them.
  void lay_out_linear(Operation& operation) {
    const TensorId x = operation.inputs[0].tensor;
    Array& weights = operation.affine.weights;
    const std::int64_t n = weights.shape[0], k = weights.shape[1], m = graph_.count(x) / k;
    const Arrangement from = arrange(x, {std::ssize(shape(x)) - 1}, dtype(operation.output),
                                     [](const Shape& runs) { return count_of(runs, 2, runs.size()) == 1; });
    View terms = View::dense(picked(from.sides, inverse_of(from.order))).transposed(from.order);
    for (std::size_t axis = 0; axis < from.sides.size(); ++axis)
      terms.shape[axis] = from.is_marked[axis] ? terms.shape[axis] : 1;
    terms.shape.insert(terms.shape.begin(), n);
    terms.strides.insert(terms.strides.begin(), k);
    if (!terms.is_dense(n * k)) weights.values = weights.viewed(terms).values;
    operation.keys = {{"m", m}, {"n", n}, {"k", k}, {"weights", true}};
    operation.inputs = {graph_.whole(from.buffer)};
    emit(operation, {m, n}, from.without_marked(n));
  }

  /// Its terms cannot be reordered, so they must be one side of the buffer.
  void lay_out_quantised(Operation& operation) {
    const TensorId x = operation.inputs[0].tensor;
    const auto arranged = [&] {
      return arrange(x, {std::ssize(shape(x)) - 1}, dtype(operation.output),
                     [](const Shape& runs) { return count_of(runs, 2, runs.size()) == 1; });
    };
    if (std::ranges::count(arranged().is_marked, true) > 1) settle(x, axes_between(0, shape(x).size()));
    const Arrangement from = arranged();
    const std::int64_t n = operation.keys["n"], m = graph_.count(x) / shape(x).back();
    operation.keys["m"] = m;
    operation.inputs = {graph_.whole(from.buffer)};
    emit(operation, {m, n}, from.without_marked(n));
  }

  void lay_out_reduction(Operation& operation) {
    const Arrangement from = arrange(operation.inputs[0].tensor, operation.axes, dtype(operation.output),
                                     [](const Shape& runs) { return count_of(runs, 3, runs.size()) == 1; });
    const Shape runs = from.runs();
    const bool is_nhwc = runs[2] > 1;
    const std::int64_t first = from.sides[index_in(from.is_marked, true)],
                       height = first < runs[1] ? first : 1;
    operation.kind = Kind::pool;
    operation.keys = {{"layout", is_nhwc ? "nhwc" : "nchw"}, {"batch", is_nhwc ? runs[0] : 1},
                      {"channels", runs[is_nhwc ? 2 : 0]},   {"height", height},
                      {"width", runs[1] / height},           {"size", "global"},
                      {"kind", operation.keys["kind"]}};
    operation.inputs = {graph_.whole(from.buffer)};
    emit(operation, {runs[0], runs[2]}, from.without_marked(1));
  }

  void lay_out_norm(Operation& operation) {
    const Json own = operation.keys;
    const bool has_groups = own["kind"] == "group";
    const Arrangement from =
        arrange(operation.inputs[0].tensor, operation.axes, dtype(operation.output),
                [&](const Shape& runs) { return count_of(runs, has_groups ? 4 : 3, runs.size()) == 1; });
    const Shape runs = from.runs();
    Json& keys = operation.keys = {{"kind", own["kind"]}};
    if (!has_groups) {
      keys.update({{"rows", runs[0]}, {"columns", runs[1]}});
      if (runs[2] > 1) keys["inner"] = runs[2];
    } else if (runs[2] > 1) {
      keys.update({{"layout", "nhwc"},
                   {"rows", runs[0]},
                   {"columns", runs[2] * runs[3]},
                   {"inner", runs[1]},
                   {"groups", runs[2]}});
    } else {
      const std::int64_t groups = own["groups"], channels = own["channels"];
      const bool is_nhwc = groups == 1 && prefers_channels_last(operation.output);
      keys.update({{"layout", is_nhwc ? "nhwc" : "nchw"},
                   {"rows", runs[0] / groups},
                   {"columns", channels},
                   {"inner", runs[1] * groups / channels},
                   {"groups", groups}});
    }
    if (own.contains("epsilon")) keys["epsilon"] = own["epsilon"];
    operation.inputs = {graph_.whole(from.buffer)};
    emit(operation, from.sides, View::dense(from.sides).transposed(inverse_of(from.order)));
  }

  void lay_out_attention(Operation& operation) {
    for (Use& use : operation.inputs) {
      use.tensor = dense(places_[use.tensor], use.method == "mask"   ? "u8"
                                              : use.method == "past" ? "i32"
                                                                     : dtype(operation.output));
      use.view = graph_.whole(use.tensor).view;
    }
    const Shape sides = shape(operation.output);
    emit(operation, sides, View::dense(sides));
  }

  Graph& graph_;
  const Choices& choices_;
  std::string name_;  ///< Of the operation at hand.
  std::vector<Use>
      places_;  ///< For each of the model's tensors: its buffer, and the walk that finds its elements there.
  std::map<std::tuple<TensorId, std::string, Shape, Shape, std::int64_t>, TensorId> copies_;
};

}  // namespace

void choose_layouts(Graph& graph, const Choices& choices) {
  Layouts(graph, choices).run();
}

}  // namespace tilesmith::importing::graph
