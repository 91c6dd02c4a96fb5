#include "models/graph/builder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/lists.hpp"

namespace tilesmith::importing::graph {
namespace {

Array reduced(const Array& x, const Shape& sides, bool takes_max) {
  // The axes that are reduced go last.
  Shape order = axes_between(0, sides.size());
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return std::pair(sides[axis] == 1, axis); });
  const std::vector<float> terms = x.transposed(order).values;
  const std::int64_t count = std::ssize(terms) / count_of(sides);
  Array result{sides, {}};
  for (auto first = terms.begin(); first != terms.end(); first += count) {
    const double mean = std::accumulate(first, first + count, 0.0) / static_cast<double>(count);
    result.values.push_back(takes_max ? *std::max_element(first, first + count) : static_cast<float>(mean));
  }
  return result;
}

/// The output of a view, a formula, a concat or a reduction whose inputs are all constants.
std::optional<Array> computed(const Graph& graph, const Operation& operation, const Shape& sides) {
  const auto is_known = [&](const Use& use) {
    return graph.tensors[use.tensor].constant && (use.method.empty() || use.method == "part");
  };
  if (!contains(std::array{Kind::view, Kind::pointwise, Kind::reduction}, operation.kind) ||
      !std::ranges::all_of(operation.inputs, is_known))
    return std::nullopt;
  auto inputs = transformed(
      operation.inputs, [&](const Use& use) { return graph.tensors[use.tensor].constant->viewed(use.view); });
  if (operation.kind == Kind::view) return std::move(inputs.front());
  if (operation.kind == Kind::reduction)
    return reduced(inputs.front(), sides, operation.keys["kind"] == "max");
  if (!operation.is_plain()) return joined(inputs, sides, operation.axes.front());
  const auto values = operation.formula.evaluate(transformed(inputs, &Array::values), count_of(sides));
  return Array{sides, {values.begin(), values.end()}};
}

/// Along one axis, output `stride * q + phase` of a transposed convolution takes each `tap` from input `q +
/// shift`.
struct PhaseTap {
  std::int64_t tap, phase, shift;
};

std::vector<PhaseTap> phase_taps(const Window& window, std::size_t axis) {
  const std::int64_t stride = window.stride[axis];
  std::vector<PhaseTap> taps;
  for (std::int64_t tap = 0; tap < window.size[axis]; ++tap) {
    const std::int64_t reach = tap * window.dilation[axis] - window.padding[2 * axis];
    const std::int64_t phase = (reach % stride + stride) % stride;
    taps.push_back({tap, phase, (phase - reach) / stride});
  }
  return taps;
}

}  // namespace

Shape broadcast_shape(const std::vector<Shape>& shapes) {
  Shape sides;
  for (const Shape& shape : shapes) {
    if (shape.size() > sides.size()) sides.insert(sides.begin(), shape.size() - sides.size(), 1);
    std::transform(shape.rbegin(), shape.rend(), sides.rbegin(), sides.rbegin(), std::ranges::max);
  }
  return sides;
}

void Builder::begin(std::string name, std::string dtype) {
  name_ = std::move(name);
  dtype_ = std::move(dtype);
}

TensorId Builder::add(Operation operation, const Shape& sides) {
  if (auto array = computed(graph_, operation, sides)) return constant(*std::move(array));
  operation.name = name_;
  operation.output = graph_.add(
      {sides, operation.kind == Kind::view ? graph_.tensors[operation.inputs[0].tensor].dtype : dtype_});
  return graph_.operations.emplace_back(std::move(operation)).output;
}

TensorId Builder::view(TensorId x, const View& view) {
  if (view.shape == shape(x) && view.is_dense(graph_.count(x))) return x;
  return add({.kind = Kind::view, .inputs = {{x, view}}}, view.shape);
}

TensorId Builder::transpose(TensorId x, const Shape& order) {
  return view(x, View::dense(shape(x)).transposed(order));
}

TensorId Builder::slice(TensorId x, std::size_t axis, std::int64_t start, std::int64_t count,
                        std::int64_t step) {
  View part = View::dense(shape(x));
  part.offset = start * part.strides[axis];
  part.shape[axis] = count;
  part.strides[axis] *= count > 1 ? step : 1;
  return view(x, part);
}

TensorId Builder::convert(TensorId x) {
  return graph_.tensors[x].dtype == dtype_ ? x : pointwise(Formula::input(0), {x});
}

TensorId Builder::in_type(const std::string& dtype, const std::function<TensorId()>& operations) {
  const std::string before = std::exchange(dtype_, dtype);
  const TensorId result = operations();
  dtype_ = before;
  return result;
}

TensorId Builder::pointwise(const Formula& formula, const std::vector<TensorId>& inputs) {
  const Shape sides = broadcast_shape(transformed(inputs, [&](TensorId x) { return shape(x); }));
  Operation operation;
  std::vector<Formula> variables;
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    const TensorId x = inputs[place];
    if (!formula.uses(place)) {
      variables.emplace_back(0);
    } else if (values(x) != nullptr && graph_.count(x) == 1 && std::isfinite(values(x)->values[0])) {
      variables.emplace_back(values(x)->values[0]);
    } else {
      variables.push_back(Formula::input(index_in(operation.inputs, x, &Use::tensor)));
      if (!contains(operation.inputs, x, &Use::tensor))
        operation.inputs.push_back({x, View::broadcast(shape(x), sides)});
    }
  }
  operation.formula = formula.with(variables);
  return add(std::move(operation), sides);
}

/// A rotary embedding joins two halves of one tensor, one of them negated. As a view times the signs, that
/// can become part of a larger formula.
std::optional<TensorId> Builder::signed_pairs(const std::vector<TensorId>& parts, std::size_t axis) {
  Shape sides = shape(parts.front());
  if (parts.size() != 2 || shape(parts.back()) != sides) return std::nullopt;
  Array signs{Shape(sides.size() - axis + 1, 1), {1, 1}};
  signs.shape[0] = 2;
  const auto source = [&](std::size_t place) {
    return graph_.source(graph_.whole(parts[place]), [&](double by) {
      return by == -1 && std::exchange(signs.values[place], -signs.values[place]) != 0;
    });
  };
  const Use first = source(0), second = source(1);
  std::optional<View> both = first.view.refined(sides);
  const std::optional<View> other = second.view.refined(sides);
  if (first.tensor != second.tensor || signs.values[0] == signs.values[1] || !both || !other ||
      both->shape != other->shape || both->strides != other->strides)
    return std::nullopt;
  const auto place =
      static_cast<std::ptrdiff_t>(index_in(origins_of(both->shape, sides), static_cast<std::int64_t>(axis)));
  both->shape.insert(both->shape.begin() + place, 2);
  both->strides.insert(both->strides.begin() + place, other->offset - both->offset);
  Shape pairs = sides;
  pairs.insert(pairs.begin() + static_cast<std::ptrdiff_t>(axis), 2);
  sides[axis] *= 2;
  const TensorId halves = reshape(view(first.tensor, *both), pairs);
  return reshape(pointwise(Formula::input(0) * Formula::input(1), {halves, constant(signs)}), sides);
}

TensorId Builder::concat(const std::vector<TensorId>& parts, std::size_t axis) {
  constexpr std::ptrdiff_t kMostParts = 48;  // The plugin takes 64 inputs, and an expression may add some.
  if (parts.size() == 1) return parts.front();
  if (std::ssize(parts) > kMostParts) {
    std::vector<TensorId> groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(kMostParts, parts.end() - first);
      groups.push_back(concat({std::exchange(first, last), last}, axis));
    }
    return concat(groups, axis);
  }
  if (const std::optional<TensorId> pairs = signed_pairs(parts, axis)) return *pairs;
  Operation operation{.axes = {static_cast<std::int64_t>(axis)}};
  Shape sides = shape(parts.front());
  sides[axis] = 0;
  for (const TensorId part : parts) {
    operation.inputs.push_back({part, View::dense(shape(part)), "part"});
    sides[axis] += shape(part)[axis];
  }
  return add(std::move(operation), sides);
}

TensorId Builder::resample(TensorId x, const Shape& sides, const std::string& method, Json settings) {
  return add({.inputs = {{x, View::dense(shape(x)), method, std::move(settings)}}}, sides);
}

TensorId Builder::gather(TensorId x, std::size_t axis, TensorId indices) {
  const Shape from = shape(x), index_sides = shape(indices);
  const std::int64_t count = graph_.count(indices), place = static_cast<std::int64_t>(axis);
  Shape flat = from, sides = from;
  flat[axis] = count;
  sides.insert(sides.erase(sides.begin() + place), index_sides.begin(), index_sides.end());
  if (const Array* known = values(indices)) {
    const std::vector<std::int64_t> picks(known->values.begin(), known->values.end());
    const std::int64_t step = count > 1 ? picks[1] - picks[0] : 1;
    if (std::ranges::adjacent_find(picks, [&](auto a, auto b) { return b - a != step; }) == picks.end())
      return reshape(slice(x, axis, picks[0], count, step), sides);
    if (values(x) != nullptr)
      return reshape(
          concat(transformed(picks, [&](std::int64_t pick) { return slice(x, axis, pick, 1); }), axis),
          sides);
  }
  View spread{flat, Shape(flat.size())};
  spread.strides[axis] = 1;
  return reshape(gather_elements(x, axis, indices, spread), sides);
}

TensorId Builder::gather_elements(TensorId x, std::size_t axis, TensorId indices, const View& walk) {
  if (values(x) != nullptr && values(indices) != nullptr) {
    Array picked = values(indices)->viewed(walk);
    const std::int64_t side = shape(x)[axis],
                       inner = count_of(walk.shape) / count_of(walk.shape, 0, axis + 1);
    for (std::int64_t i = 0; float& value : picked.values) {
      const std::int64_t outer = i / inner / walk.shape[axis], pick = static_cast<std::int64_t>(value);
      value = values(x)->values.at((outer * side + pick) * inner + i++ % inner);
    }
    return constant(std::move(picked));
  }
  if (values(indices) == nullptr && !graph_.tensors[indices].is_integer())
    indices = in_type("i32", [&] { return convert(indices); });
  return add({.inputs = {{x, View::dense(shape(x)), "gather"}, {indices, walk}},
              .axes = {static_cast<std::int64_t>(axis)}},
             walk.shape);
}

TensorId Builder::convolution(TensorId x, Affine affine, const Window& window, std::int64_t groups) {
  const Shape from = shape(x),
              sides{from[0], affine.weights.shape[0], window.places(0, from[2]), window.places(1, from[3])};
  if (groups == 1 && from[2] * from[3] == 1 && window == Window()) {
    affine.weights.shape.resize(2);
    return reshape(linear(reshape(x, {from[0], from[1]}), std::move(affine)), sides);
  }
  return add({.kind = Kind::convolution,
              .inputs = {graph_.whole(x)},
              .window = window,
              .affine = std::move(affine),
              .keys = {{"groups", groups}}},
             sides);
}

/// Each phase of the output, a pixel's place within the stride, is an ordinary convolution. They run as one.
TensorId Builder::transposed_convolution(TensorId x, const Affine& affine, const Window& window,
                                         std::int64_t groups, const Shape& sides) {
  const Shape from = shape(x), &stride = window.stride;
  const std::vector<PhaseTap> taps[]{phase_taps(window, 0), phase_taps(window, 1)};
  Window dense;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const auto [first, last] = std::ranges::minmax(transformed(taps[axis], &PhaseTap::shift));
    const std::int64_t before = std::max<std::int64_t>(0, -first),
                       steps = (sides[axis + 2] - 1) / stride[axis] + 1;
    dense.size[axis] = before + last + 1;
    dense.padding[2 * axis] = before;
    dense.padding[2 * axis + 1] = std::max<std::int64_t>(0, steps + last - from[axis + 2]);
  }
  const std::int64_t channels = from[1] / groups, filters = sides[1] / groups;
  const Shape axes{groups, stride[0], stride[1], filters, channels, dense.size[0], dense.size[1]};
  const Shape to = View::dense(axes).strides;
  Affine phases{
      {{count_of(axes, 0, 4), channels, dense.size[0], dense.size[1]}, std::vector<float>(count_of(axes))},
      {}};
  auto weight = affine.weights.values.begin();
  for (std::int64_t channel = 0; channel < from[1]; ++channel) {
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      const std::int64_t base = channel / channels * to[0] + filter * to[3] + channel % channels * to[4];
      for (const PhaseTap& row : taps[0]) {
        for (const PhaseTap& column : taps[1]) {
          phases.weights.values.at(base + row.phase * to[1] + column.phase * to[2] +
                                   (row.shift + dense.padding[0]) * to[5] + column.shift + dense.padding[2]) =
              *weight++;
        }
      }
    }
  }
  if (!affine.bias.empty())
    phases.bias =
        Array{{}, affine.bias}.viewed({{groups, stride[0] * stride[1], filters}, {filters, 0, 1}}).values;
  TensorId y = convolution(x, std::move(phases), dense, groups);
  const std::int64_t height = shape(y)[2], width = shape(y)[3];
  y = view(y, View::dense({from[0], groups, stride[0], stride[1], filters, height, width})
                  .transposed({0, 1, 4, 5, 2, 6, 3}));
  return view(y, {sides, View::dense({from[0], sides[1], height * stride[0], width * stride[1]}).strides});
}

TensorId Builder::linear(TensorId x, Affine affine) {
  Shape sides = shape(x);
  sides.back() = affine.weights.shape[0];
  return add({.kind = Kind::linear, .inputs = {graph_.whole(x)}, .affine = std::move(affine)}, sides);
}

TensorId Builder::product(TensorId a, TensorId b) {
  Shape left = shape(a), right = shape(b);
  const std::int64_t m = left[left.size() - 2], k = left.back(), n = right.back();
  left.push_back(1);
  right.insert(right.end() - 2, 1);
  Shape sides = broadcast_shape({left, right});  // [..., m, k, n]
  const std::int64_t summed = std::ssize(sides) - 2;
  sides.erase(sides.begin() + summed);
  constexpr std::int64_t kMostComputedTerms = 1 << 22;
  const bool is_computed =
      values(a) != nullptr && values(b) != nullptr && count_of(sides) <= kMostComputedTerms / k;
  // An outer product, as of a rotary embedding's frequencies and positions. The constant's axis lies last.
  if (!is_computed && k == 1 && values(a) != nullptr && graph_.count(a) == m) {
    const TensorId y = pointwise(Formula::input(0) * Formula::input(1),
                                 {reshape(b, {graph_.count(b) / n, n, 1}), reshape(a, {m})});
    return reshape(transpose(y, {0, 2, 1}), sides);
  }
  if (!is_computed && values(b) != nullptr && graph_.count(b) == k * n)
    return reshape(linear(a, {values(b)->viewed({{n, k}, {1, n}}), {}}), sides);
  if (!is_computed && values(a) != nullptr && graph_.count(a) == m * k) {
    const std::int64_t count = graph_.count(b) / (k * n);
    const TensorId y = linear(view(b, {{count, n, k}, {k * n, 1, n}}), {{{m, k}, values(a)->values}, {}});
    return reshape(transpose(y, {0, 2, 1}), sides);
  }
  // gemm has no dynamic number of matrices, so the terms are written out, in f32, and summed.
  const TensorId sums = in_f32([&] {
    return reduction(pointwise(Formula::input(0) * Formula::input(1), {reshape(a, left), reshape(b, right)}),
                     "sum", {summed});
  });
  const TensorId result = reshape(is_computed ? sums : convert(sums), sides);
  factors_[result] = {a, b};
  return result;
}

std::optional<Builder::Factors> Builder::factors(TensorId product) const {
  return factors_.contains(product) ? std::optional(factors_.at(product)) : std::nullopt;
}

TensorId Builder::pool(TensorId x, const Window& window, Json keys, const Shape& sides) {
  return add({.kind = Kind::pool, .inputs = {graph_.whole(x)}, .window = window, .keys = std::move(keys)},
             sides);
}

TensorId Builder::reduction(TensorId x, const std::string& kind, const Shape& axes) {
  const Formula value = Formula::input(0);
  const std::int64_t count = count_of(picked(shape(x), axes));
  if (count == 1) return x;
  // A few terms make a formula, which can join the one that computes them.
  if (kind == "sum" && count <= 4 && axes.size() == 1) {
    std::vector<TensorId> terms;
    Formula sum = value;
    for (std::int64_t term = 0; term < count; ++term) terms.push_back(slice(x, axes[0], term, 1));
    for (std::size_t term = 1; term < terms.size(); ++term) sum = sum + Formula::input(term);
    return pointwise(sum, terms);
  }
  if (kind == "sum") return pointwise(value * static_cast<double>(count), {reduction(x, "average", axes)});
  if (kind == "min") return pointwise(-1 * value, {reduction(pointwise(-1 * value, {x}), "max", axes)});
  Shape sides = shape(x);
  for (const std::int64_t axis : axes) sides[axis] = 1;
  return add({.kind = Kind::reduction, .inputs = {graph_.whole(x)}, .axes = axes, .keys = {{"kind", kind}}},
             sides);
}

TensorId Builder::norm(TensorId x, const Shape& axes, Json keys) {
  return add({.kind = Kind::norm, .inputs = {graph_.whole(x)}, .axes = axes, .keys = std::move(keys)},
             shape(x));
}

}  // namespace tilesmith::importing::graph
