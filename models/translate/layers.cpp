#include <algorithm>

#include "core/base/lists.hpp"
#include "models/graph/attention.hpp"
#include "models/quantised.hpp"
#include "models/rounding.hpp"
#include "models/translate/translator.hpp"

namespace tilesmith::importing {
namespace {

/// The first input, as [images, channels, height, width].
TensorId images_of(Translator& t) {
  if (t.shape(0).size() != 3 && t.shape(0).size() != 4)
    throw LeftAlone("the plugins have only one or two spatial dimensions");
  t.axes_from(1);
  return t.build.reshape(t.input(0), as_images(t.shape(0)));
}

TensorId convolution(Translator& t) {
  const TensorId x = images_of(t);
  const Shape from = t.build.shape(x), to = as_images(t.output_shape());
  Window window = filter_of(t.node, t.shape(0), t.shape(1));
  const std::int64_t groups = t.node.integers("group", {1}).at(0);
  if (t.has(2) && t.shape(2) != Shape{to[1]}) throw LeftAlone("its bias does not fit its weights");
  Affine affine{{as_images(t.shape(1)), t.weights(1).values},
                t.has(2) ? t.weights(2).values : std::vector<float>()};
  if (t.node.op == "Conv") return t.build.convolution(x, std::move(affine), window, groups);

  const std::string mode = t.node.text("auto_pad", "NOTSET");
  Shape extra = t.node.integers("output_padding", {});
  extra.insert(extra.begin(), 2 - std::min<std::size_t>(extra.size(), 2), 0);
  for (std::size_t axis = 0;
       axis < 2 && (mode.starts_with("SAME") || t.node.numbers.contains("output_shape")); ++axis) {
    const std::int64_t total =
        window.stride[axis] * (from[axis + 2] - 1) + extra[axis] + window.reach(axis) - to[axis + 2];
    if (total < 0)
      throw LeftAlone("its output is larger than its filters reach; give it pads and output_padding instead");
    window.padding[2 * axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return t.build.transposed_convolution(x, affine, window, groups, to);
}

TensorId pool(Translator& t) {
  const TensorId x = images_of(t);
  const Shape from = t.build.shape(x), to = as_images(t.output_shape());
  const Window window = window_of(t.node, t.shape(0), t.node.integers("kernel_shape", {}));
  const std::string kind = t.node.op == "MaxPool" ? "max" : "average";
  const bool is_padded = window.padding != Shape(4, 0);
  if (window == Window()) return x;
  if (!is_padded && window.size == Shape{from[2], from[3]}) return t.build.reduction(x, kind, {2, 3});
  Json keys{{"kind", kind}};
  if (kind == "average" && is_padded) keys["count_padding"] = t.node.number("count_include_pad", 0) != 0;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    if (to[axis + 2] > window.places(axis, from[axis + 2])) keys["ceil_mode"] = true;
    if (std::max(window.padding[2 * axis], window.padding[2 * axis + 1]) >= window.reach(axis))
      throw LeftAlone("one of its windows holds nothing but padding");
  }
  return t.build.pool(x, window, keys, to);
}

/// PyTorch's plain attention widens 16-bit values to f32, and narrows its result again. The 16-bit kernels
/// add up in f32 too, and are far faster. Gives that narrow type, if the model does this.
std::optional<std::string> type_around(const Translator& t, const graph::Attention& attention) {
  const Network& network = t.items.network();
  const Node* reader = network.sole_reader(t.node.output());
  while (reader != nullptr &&
         (reader->op == "Reshape" || reader->op == "Transpose" || reader->op == "Identity"))
    reader = network.sole_reader(reader->output());
  if (reader == nullptr || reader->op != "Cast") return std::nullopt;
  const std::string& dtype = network.tensor(reader->output()).dtype;
  const graph::Graph& graph = t.build.graph();
  // The scores' scale takes in a positive factor of q or k. Any other would be applied in the narrow type.
  const auto is_narrow = [&](const graph::Use& use) {
    const bool is_scaled = &use == &attention.q || &use == &attention.k;
    const auto is_absorbed = [is_scaled](double by) { return is_scaled ? by > 0 : by == 1; };
    const graph::Tensor& source = graph.tensors[graph.source(use, is_absorbed).tensor];
    const auto is_exact = [&](float value) { return rounded_to(dtype, value) == value; };
    return source.constant ? std::ranges::all_of(source.constant->values, is_exact) : source.dtype == dtype;
  };
  const bool fits = (dtype == "f16" || dtype == "bf16") && is_narrow(attention.q) && is_narrow(attention.k) &&
                    is_narrow(attention.v) && std::ranges::all_of(attention.bias.inputs, is_narrow);
  return fits ? std::optional(dtype) : std::nullopt;
}

/// `y` is a view of an attention's result.
bool reads_bias(const graph::Graph& graph, TensorId y) {
  const graph::Operation* maker = graph.maker(y);
  return maker->kind == graph::Kind::attention ? maker->keys.contains("bias")
                                               : reads_bias(graph, maker->inputs.front().tensor);
}

std::optional<TensorId> add_narrowest(Translator& t, const graph::Attention& attention) {
  const std::optional<std::string> dtype = type_around(t, attention);
  if (!dtype) return graph::add_attention(t.build, attention);
  std::optional<TensorId> y;
  t.build.in_type(*dtype, [&] { return (y = graph::add_attention(t.build, attention)).value_or(0); });
  // A mask loses nothing in the narrow type, but a bias that the model computes in f32 may.
  const bool rounds_bias = y && attention.bias.formula.operations() > 0 && reads_bias(t.build.graph(), *y);
  return rounds_bias ? graph::add_attention(t.build, attention) : y;
}

TensorId multiply(Translator& t, TensorId a, TensorId b) {
  constexpr std::int64_t kMostTerms = 1 << 24;
  const Shape left = t.build.shape(a), right = t.build.shape(b);
  if (left.back() != right[right.size() - 2]) throw LeftAlone("its factors do not fit each other");
  const auto is_weights = [&](TensorId factor, const Shape& sides) {
    return t.build.values(factor) != nullptr && count_of(sides, 0, sides.size() - 2) == 1;
  };
  if (const auto attention = graph::find_attention(t.build, a, b)) {
    if (const std::optional<TensorId> y = add_narrowest(t, *attention)) {
      Shape sides =
          graph::broadcast_shape({{left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}});
      sides.insert(sides.end(), {attention->length, attention->value_size});
      return t.build.reshape(*y, sides);
    }
  }
  if (is_weights(a, left) || is_weights(b, right) ||
      count_of({count_of(t.output_shape()), left.back()}) <= kMostTerms)
    return t.build.product(a, b);
  if (t.build.values(a) != nullptr && t.build.values(b) != nullptr) throw LeftAlone(kHugeProduct);
  return t.huge_product.emplace(t.build.product(a, b));
}

TensorId matmul(Translator& t) {
  Shape left = t.shape(0), right = t.shape(1);
  t.axis(-1, 0);
  t.axis(right.size() == 1 ? -1 : -2, 1);
  // Where both have matrices, the batch must be the same axis of both, or one of them must be shared.
  for (std::size_t place = 0; place < 2 && left.size() > 1 && right.size() > 1; ++place) {
    const Shape& own = place == 0 ? left : right;
    const std::size_t added = t.output_shape().size() - own.size();
    const auto from = t.items.batch_axis(t.node.input(place)), to = t.items.batch_axis(t.node.output());
    if (from ? to != *from + added
             : to && *to >= added && *to - added + 2 < own.size() && own[*to - added] != 1)
      refuse_mixing_items();
  }
  if (left.size() == 1) left.insert(left.begin(), 1);
  if (right.size() == 1) right.push_back(1);
  return multiply(t, t.build.reshape(t.input(0), left), t.build.reshape(t.input(1), right));
}

TensorId gemm(Translator& t) {
  const bool flips_a = t.node.number("transA", 0) != 0, flips_b = t.node.number("transB", 0) != 0;
  t.axis(flips_a ? 0 : 1, 0);
  t.axis(0, 1);
  t.axis(1, 1);
  const auto factor = [&](std::size_t place, bool flips) {
    return flips ? t.build.transpose(t.input(place), {1, 0}) : t.input(place);
  };
  const auto scaled = [&](TensorId x, const char* attribute) {
    const double scale = t.node.number(attribute, 1);
    return scale == 1 ? x : t.build.pointwise(Formula::input(0) * scale, {x});
  };
  const TensorId a = factor(0, flips_a), y = scaled(multiply(t, a, factor(1, flips_b)), "alpha");
  if (!t.has(2) || t.node.number("beta", 1) == 0) return y;
  return t.build.pointwise(Formula::input(0) + Formula::input(1), {y, scaled(t.broadcast_input(2), "beta")});
}

TensorId quantised_product(Translator& t) {
  const Network& network = t.items.network();
  Json keys = quantised_keys(network, t.node);
  t.axis(-1);
  return t.build.add({.kind = graph::Kind::quantised,
                      .inputs = {t.build.graph().whole(t.input(0))},
                      .affine = quantised_affine(network, t.node),
                      .keys = std::move(keys),
                      .fixed_weights = quantised_codes(network, t.node)},
                     t.output_shape());
}

/// `before` is applied to each element, and `after` to the result.
Rule reduction(const std::string& kind, const Formula& before = Formula::input(0),
               const Formula& after = Formula::input(0)) {
  return [=](Translator& t) {
    const std::vector<double> listed = t.numbers(1, "axes");
    const bool is_idle =
        listed.empty() && (t.node.number("noop_with_empty_axes", 0) != 0 || t.shape(0).empty());
    const Shape axes = is_idle ? Shape() : listed.empty() ? t.axes_from(0) : t.axes(listed);
    if (before == Formula::input(0)) return t.build.reduction(t.input(0), kind, axes);
    const TensorId total = t.build.in_f32(
        [&] { return t.build.reduction(t.build.pointwise(before, {t.input(0)}), kind, axes); });
    return t.build.pointwise(after, {total});
  };
}

/// Each is an operation of its own, so that it can be folded into weights.
TensorId scale_and_shift(Translator& t, TensorId x,
                         const std::function<TensorId(std::size_t place)>& operand) {
  const Formula a = Formula::input(0), b = Formula::input(1);
  if (t.has(1)) x = t.build.pointwise(a * b, {x, operand(1)});
  return t.has(2) ? t.build.pointwise(a + b, {x, operand(2)}) : x;
}

/// PyTorch writes the standardisation of a layer's weights as a batch norm in training mode.
TensorId standardised_weights(Translator& t, const Shape& channel_sides) {
  if (t.build.values(t.input(0)) == nullptr) throw LeftAlone("it is in training mode");
  const Formula x = Formula::input(0), y = Formula::input(1);
  Shape axes = axes_between(0, t.shape(0).size());
  axes.erase(axes.begin() + 1);
  const auto mean = [&](TensorId tensor) { return t.build.reduction(tensor, "average", axes); };
  const TensorId centred = t.build.pointwise(x - y, {t.input(0), mean(t.input(0))});
  const TensorId unit = t.build.pointwise(x / graph::call("sqrt", y + t.node.number("epsilon", 1e-5)),
                                          {centred, mean(t.build.pointwise(x * x, {centred}))});
  return scale_and_shift(t, unit, [&](std::size_t place) {
    if (t.shape(place) != Shape{channel_sides[0]})
      throw LeftAlone("its scale or bias does not fit its input");
    return t.build.reshape(t.input(place), channel_sides);
  });
}

TensorId batch_norm(Translator& t) {
  Shape sides(t.shape(0).size() - t.axis(1), 1);
  sides[0] = t.shape(0)[1];
  if (t.node.number("training_mode", 0) != 0) return standardised_weights(t, sides);
  std::vector<std::vector<float>> statistics;
  for (std::size_t place = 1; place < 5; ++place) {
    if (t.shape(place) != Shape{sides[0]}) throw LeftAlone("its statistics are not one for each channel");
    statistics.push_back(t.weights(place).values);
  }
  const std::vector<ScaleAndShift> effects = batch_norm_effects(t.node, statistics);
  return scale_and_shift(t, t.input(0), [&](std::size_t place) {
    return t.build.constant({sides, transformed(effects, [&](const ScaleAndShift& effect) {
                               return static_cast<float>(place == 1 ? effect.scale : effect.shift);
                             })});
  });
}

Rule layer_norm(const std::string& kind) {
  return [kind](Translator& t) {
    const TensorId y = t.build.norm(t.input(0), t.axes_from(t.node.number("axis", -1)),
                                    {{"kind", kind}, {"epsilon", t.node.number("epsilon", 1e-5)}});
    return scale_and_shift(t, y, [&](std::size_t place) { return t.broadcast_input(place); });
  };
}

/// ONNX Runtime's norm of a sum. The sum is its fourth output.
Rule skip_norm(const std::string& kind) {
  return [kind](Translator& t) {
    const Formula a = Formula::input(0), b = Formula::input(1);
    const std::size_t bias = kind == "rms" ? 3 : 4;
    TensorId sum = t.broadcast_input(0);
    if (t.has(bias)) sum = t.build.pointwise(a + b, {sum, t.broadcast_input(bias)});
    sum = t.build.pointwise(a + b, {sum, t.broadcast_input(1)});
    if (t.node.outputs.size() > 3 && !t.node.outputs[3].empty()) t.define(t.node.outputs[3], sum);
    TensorId y =
        t.build.norm(sum, t.axes_from(-1), {{"kind", kind}, {"epsilon", t.node.number("epsilon", 1e-12)}});
    y = t.build.pointwise(a * b, {y, t.broadcast_input(2)});
    return kind == "layer" && t.has(3) ? t.build.pointwise(a + b, {y, t.broadcast_input(3)}) : y;
  };
}

TensorId group_norm(Translator& t) {
  t.axes_from(1);
  const Shape x = t.shape(0);
  const std::int64_t groups = t.node.integers("num_groups", {x[1]}).at(0);
  if (groups < 1 || x[1] % groups != 0) throw LeftAlone("its groups do not divide its channels");
  // PyTorch writes a group norm as a reshape and an instance norm. The scale after it follows the old
  // channels.
  std::int64_t channels = x[1];
  if (const Node* maker = t.items.network().maker(t.node.input(0));
      maker != nullptr && maker->op == "Reshape") {
    const Shape old = t.items.shape(maker->input(0));
    if (old.size() > 1 && old[0] == x[0] && old[1] % channels == 0) channels = old[1];
  }
  const auto by_rows = [&](TensorId tensor, std::int64_t rows) {
    return t.build.reshape(tensor, {x[0], rows, count_of(x) / x[0] / rows});
  };
  const TensorId y = t.build.norm(by_rows(t.input(0), groups), {2},
                                  {{"kind", "group"},
                                   {"epsilon", t.node.number("epsilon", 1e-5)},
                                   {"groups", groups},
                                   {"channels", channels}});
  // Before opset 21, GroupNormalization had a scale for each group.
  const std::int64_t rows = count_of(t.shape(1));
  if ((rows != groups && rows != x[1]) || t.shape(2) != t.shape(1))
    throw LeftAlone("its scale or bias does not fit its input");
  return scale_and_shift(t, by_rows(y, rows), [&](std::size_t place) {
    t.axis(0, place);
    return t.build.reshape(t.input(place), {rows, 1});
  });
}

TensorId lp_norm(Translator& t) {
  const Formula x = Formula::input(0), total = Formula::input(1);
  const double p = t.node.number("p", 2);
  if (p != 1 && p != 2) throw LeftAlone("its p is neither 1 nor 2");
  const Shape axes = t.axes({t.node.number("axis", -1)});
  const TensorId sum = t.build.in_f32([&] {
    return t.build.reduction(t.build.pointwise(p == 1 ? graph::call("abs", x) : x * x, {t.input(0)}), "sum",
                             axes);
  });
  return t.build.pointwise(graph::call("if", total, x / (p == 1 ? total : graph::call("sqrt", total)), 0),
                           {t.input(0), sum});
}

/// The mean of the squares of the neighbouring channels is a pool along them.
TensorId local_response_norm(Translator& t) {
  t.axes_from(1);
  const Shape from = t.shape(0), rows{from[0], 1, from[1], count_of(from, 2, from.size())};
  const std::int64_t size = t.node.integers("size", {0}).at(0);
  if (size < 1 || size > 1024) throw LeftAlone("its size is not between 1 and 1024");
  const Formula x = Formula::input(0), mean = Formula::input(1);
  const TensorId means = t.build.in_f32([&] {
    return t.build.pool(t.build.reshape(t.build.pointwise(x * x, {t.input(0)}), rows),
                        {.size = {size, 1}, .padding = {(size - 1) / 2, size / 2, 0, 0}},
                        {{"kind", "average"}, {"count_padding", true}}, rows);
  });
  const Formula base = t.node.number("bias", 1) + t.node.number("alpha", 1e-4) * mean;
  return t.build.pointwise(x / graph::call("**", base, t.node.number("beta", 0.75)),
                           {t.input(0), t.build.reshape(means, from)});
}

/// A product with a triangle of ones. Models count the tokens of a mask so.
TensorId running_sum(Translator& t) {
  const std::size_t axis = t.axis(t.numbers(1, "").at(0));
  const std::int64_t side = t.shape(0)[axis], gap = t.node.number("exclusive", 0) != 0 ? 1 : 0,
                     direction = t.node.number("reverse", 0) != 0 ? -1 : 1;
  if (side > 2048) throw LeftAlone("its axis is longer than 2048");
  Array ones{{side, side}, {}};
  for (std::int64_t place = 0; place < side * side; ++place)
    ones.values.push_back((place % side - place / side) * direction >= gap ? 1 : 0);
  Shape order = axes_between(0, t.shape(0).size());
  std::swap(order[axis], order.back());
  const TensorId rows = t.build.transpose(t.input(0), order);
  const TensorId sums = t.build.product(t.build.reshape(rows, {count_of(t.shape(0)) / side, side}),
                                        t.build.constant(std::move(ones)));
  return t.build.transpose(t.build.reshape(sums, t.build.shape(rows)), order);
}

Rule softmax(const std::string& kind) {
  return [kind](Translator& t) {
    const Shape axes =
        t.opset() < 13 ? t.axes_from(t.node.number("axis", 1)) : t.axes({t.node.number("axis", -1)});
    return t.build.norm(t.input(0), axes, {{"kind", kind}});
  };
}

}  // namespace

Rules layer_rules() {
  const Formula x = Formula::input(0);
  return {
      {"Conv", convolution},
      {"ConvTranspose", convolution},
      {"Gemm", gemm},
      {"MatMul", matmul},
      {kMatMulNBits, quantised_product},
      {"MaxPool", pool},
      {"AveragePool", pool},
      {"GlobalAveragePool",
       [](Translator& t) { return t.build.reduction(t.input(0), "average", t.axes_from(2)); }},
      {"GlobalMaxPool", [](Translator& t) { return t.build.reduction(t.input(0), "max", t.axes_from(2)); }},
      {"ReduceMean", reduction("average")},
      {"ReduceSum", reduction("sum")},
      {"ReduceMax", reduction("max")},
      {"ReduceMin", reduction("min")},
      {"ReduceL1", reduction("sum", graph::call("abs", x))},
      {"ReduceL2", reduction("sum", x * x, graph::call("sqrt", x))},
      {"ReduceSumSquare", reduction("sum", x * x)},
      {"CumSum", running_sum},
      {"BatchNormalization", batch_norm},
      {"LayerNormalization", layer_norm("layer")},
      {"RMSNormalization", layer_norm("rms")},
      {"SimplifiedLayerNormalization", layer_norm("rms")},
      {"com.microsoft.SkipLayerNormalization", skip_norm("layer")},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm("rms")},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", group_norm},
      {"LpNormalization", lp_norm},
      {"LRN", local_response_norm},
      {"Softmax", softmax("softmax")},
      {"LogSoftmax", softmax("log_softmax")}};
}

}  // namespace tilesmith::importing
