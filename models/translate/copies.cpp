#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/lists.hpp"
#include "models/translate/translator.hpp"

namespace tilesmith::importing {
namespace {

/// The items stay in order if just as many elements lie before the batch's axis.
TensorId reshape(Translator& t) {
  const auto from = t.items.batch_axis(t.node.input(0)), to = t.items.batch_axis(t.node.output());
  if (from.has_value() != to.has_value() ||
      (from && count_of(t.shape(0), 0, *from) != count_of(t.output_shape(), 0, *to)))
    refuse_mixing_items();
  return t.input(0);
}

TensorId dropout(Translator& t) {
  if (t.has(2) && t.numbers(2, "") != std::vector{0.0}) throw LeftAlone("it is in training mode");
  return t.input(0);
}

TensorId transpose(Translator& t) {
  const Shape order = transpose_order(t.node, t.shape(0).size());
  if (order.size() != t.shape(0).size()) throw LeftAlone("its perm is not valid");
  if (const auto to = t.items.batch_axis(t.node.output());
      to && t.items.batch_axis(t.node.input(0)) != static_cast<std::size_t>(order[*to]))
    refuse_mixing_items();
  return t.build.transpose(t.input(0), order);
}

/// Refuses a node whose output has another size than its input along the batch.
void require_same_items(const Translator& t) {
  const auto axis = t.items.batch_axis(t.node.input(0));
  if (axis != t.items.batch_axis(t.node.output()) || (axis && t.shape(0)[*axis] != t.output_shape()[*axis]))
    refuse_mixing_items();
}

TensorId slice(Translator& t) {
  require_same_items(t);
  const Shape from = t.shape(0), to = t.output_shape();
  const std::vector<double> starts = t.numbers(1, "starts"), axes = t.numbers(3, "axes"),
                            steps = t.numbers(4, "");
  TensorId x = t.input(0);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const double number = axes.empty() ? static_cast<double>(i) : axes.at(i),
                 step = steps.empty() ? 1 : steps.at(i);
    const auto axis =
        static_cast<std::size_t>(number < 0 ? number + static_cast<double>(from.size()) : number);
    if (t.items.batch_axis(t.node.input(0)) == axis) {
      // A fixed end would cut off the items of a larger batch.
      const std::string ends = t.node.input(2);
      const bool follows = !t.items.is_dynamic() || (t.items.is_folded(ends) && !t.items.is_steady(ends, i));
      if (step != 1 || starts[i] != 0 || !(follows || t.numbers(2, "ends").at(i) >= INT32_MAX))
        refuse_mixing_items();
      continue;
    }
    const auto side = static_cast<double>(from.at(axis));
    const double start = std::clamp(starts[i] < 0 ? starts[i] + side : starts[i], 0.0, side - 1);
    x = t.build.slice(x, axis, static_cast<std::int64_t>(start), to[axis],
                      static_cast<std::int64_t>(std::clamp(step, -side, side)));
  }
  return x;
}

TensorId split(Translator& t) {
  const std::size_t axis = t.axis(t.node.number("axis", 0));
  std::vector<TensorId> parts;
  std::int64_t start = 0;
  for (const std::string& name : t.node.outputs) {
    const std::int64_t count = t.items.shape(name).at(axis);
    if (start + count > t.shape(0)[axis] || count == 0) throw LeftAlone("its parts do not fit its input");
    t.define(name, parts.emplace_back(t.build.slice(t.input(0), axis, start, count)));
    start += count;
  }
  return parts.front();
}

TensorId concat(Translator& t) {
  std::vector<TensorId> parts;
  for (std::size_t place = 0; place < t.node.inputs.size(); ++place) {
    if (t.items.is_folded(t.node.input(place)) && count_of(t.shape(place)) == 0) continue;
    t.axis(t.node.number("axis", 1), place);
    if (t.items.batch_axis(t.node.input(place)) != t.items.batch_axis(t.node.output())) refuse_mixing_items();
    parts.push_back(t.input(place));
  }
  const std::int64_t axis = t.node.integers("axis", {1}).at(0);
  return t.build.concat(parts, axis < 0 ? axis + std::ssize(t.output_shape()) : axis);
}

TensorId expand(Translator& t) {
  return t.build.view(t.broadcast_input(0), View::broadcast(t.shape(0), t.output_shape()));
}

TensorId tile(Translator& t) {
  if (t.items.batch_axis(t.node.input(0))) require_same_items(t);
  const Shape from = t.shape(0), to = t.output_shape(), strides = View::dense(from).strides;
  if (const auto axis = t.items.batch_axis(t.node.output());
      axis && !t.items.is_dynamic() && !t.items.batch_axis(t.node.input(0)))
    refuse_mixing_items();
  View repeats;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    repeats.shape.insert(repeats.shape.end(), {to[axis] / from[axis], from[axis]});
    repeats.strides.insert(repeats.strides.end(), {0, strides[axis]});
  }
  return t.build.view(t.input(0), repeats);
}

/// One for each axis of the first input, from those for the `listed` axes. All are listed if none is.
std::vector<double> for_each_axis(const Translator& t, const std::vector<double>& listed,
                                  const double* values, std::size_t count, double others) {
  const std::size_t rank = t.shape(0).size();
  if (count != (listed.empty() ? rank : listed.size()))
    throw LeftAlone("it does not have a value for each axis");
  if (listed.empty()) return {values, values + count};
  std::vector<double> all(rank, others);
  for (std::size_t i = 0; i < count; ++i)
    all.at(static_cast<std::size_t>(listed[i] < 0 ? listed[i] + static_cast<double>(rank) : listed[i])) =
        values[i];
  return all;
}

TensorId pad(Translator& t) {
  const std::string mode = t.node.text("mode", "constant");
  if (!contains(std::vector<std::string>{"constant", "reflect", "edge", "wrap"}, mode))
    throw LeftAlone(fmt::format("no plugin pads by '{}'", mode));
  const std::vector<double> pads = t.numbers(1, "pads"), listed = t.numbers(3, ""),
                            fill = t.numbers(2, "value");
  const std::size_t half = pads.size() / 2;
  const auto starts = for_each_axis(t, listed, pads.data(), half, 0),
             ends = for_each_axis(t, listed, pads.data() + half, half, 0);
  TensorId x = t.input(0);
  Shape before(starts.begin(), starts.end());
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    if (starts[axis] == 0 && ends[axis] == 0) continue;
    const std::int64_t after = static_cast<std::int64_t>(ends[axis]),
                       cut = std::max<std::int64_t>(0, -before[axis]);
    const std::int64_t kept =
        t.shape(0)[t.axis(static_cast<double>(axis))] - cut + std::min<std::int64_t>(0, after);
    if (kept < 1 || (mode == "reflect" && std::max(before[axis], after) >= kept))
      throw LeftAlone("its pads are too large for its input");
    x = t.build.slice(x, axis, cut, kept);
    before[axis] += cut;
  }
  if (t.build.shape(x) == t.output_shape()) return x;
  Json settings{{"before", before}};
  if (mode != "constant") settings["mode"] = mode;
  if (const double value = fill.empty() ? 0 : fill[0]; mode == "constant" && value != 0) {
    if (std::isnan(value)) throw LeftAlone("it pads with NaN");
    settings["value"] = std::isfinite(value) ? Json(value) : Json(value > 0 ? "inf" : "-inf");
  }
  return t.build.resample(x, t.output_shape(), "pad", settings);
}

TensorId resize(Translator& t) {
  require_same_items(t);
  const bool is_old = t.node.op == "Upsample" || t.opset() < 11;
  const auto choice = [&](const std::string& attribute, const std::vector<std::string>& known) {
    std::string text = t.node.text(attribute, known.front());
    if (!contains(known, text)) throw LeftAlone(fmt::format("no plugin has the {} '{}'", attribute, text));
    return text;
  };
  choice("keep_aspect_ratio_policy", {"stretch"});
  Json settings{{"mode", choice("mode", {"nearest", "linear"})},
                {"coordinates", is_old ? "asymmetric"
                                       : choice("coordinate_transformation_mode",
                                                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                 "align_corners", "asymmetric"})}};
  if (settings["mode"] == "nearest")
    settings["rounding"] =
        is_old ? "floor"
               : choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});

  const Shape from = t.shape(0), to = t.output_shape();
  std::vector<double> scales = t.numbers(is_old ? 1 : 2, "scales");
  if (!scales.empty())
    scales = for_each_axis(t, t.numbers(SIZE_MAX, "axes"), scales.data(), scales.size(), 1);
  int resized = 0;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const double ratio = static_cast<double>(to[axis]) / static_cast<double>(from[axis]),
                 scale = scales.empty() ? ratio : scales[axis];
    if (scale == 1) continue;
    t.axis(static_cast<double>(axis));
    ++resized;
    if (scale != ratio) settings["scales"] = scales;
    if (scale < 1 && t.node.number("antialias", 0) != 0) throw LeftAlone("no plugin resizes with antialias");
    // ONNX leaves these open, and runtimes differ.
    if (scale < 1 && is_old && settings["mode"] == "nearest")
      throw LeftAlone("before opset 11, it is not defined which pixel is nearest");
    if (std::abs(scale / ratio - 1) > 1e-6 && settings["coordinates"] == "align_corners")
      throw LeftAlone("it aligns the corners, but its scale gives no whole size; give it sizes instead");
  }
  if (resized > 3 && settings["mode"] == "linear")
    throw LeftAlone("it interpolates along more than three axes");
  return resized == 0 ? t.input(0) : t.build.resample(t.input(0), to, "resize", settings);
}

TensorId gather(Translator& t) {
  const std::string indices = t.node.input(1);
  const auto data_axis = t.items.batch_axis(t.node.input(0));
  const auto index_axis = t.items.batch_axis(indices);
  // PyTorch writes as_strided, and the indexing of a mask, as a Gather from the flattened batch. Each item
  // then picks from itself.
  if (t.items.is_dynamic() && data_axis == 0 && t.node.number("axis", 0) == 0 && index_axis &&
      t.items.is_folded(indices)) {
    const std::int64_t side = t.shape(0)[0];
    const std::vector<double> picks = t.items.values(indices, {side});
    if (std::ranges::min(picks) < 0 || std::ranges::max(picks) >= static_cast<double>(side) || side > 1 << 24)
      throw LeftAlone("one of its indices is out of range");
    return t.build.gather(t.input(0), 0, t.build.constant({t.shape(1), {picks.begin(), picks.end()}}));
  }
  const std::size_t axis = t.axis(t.node.number("axis", 0));
  if (index_axis && (data_axis || (axis != 0 && !t.items.is_dynamic()))) refuse_mixing_items();
  return t.build.gather(t.input(0), axis, t.indices(1, t.shape(0)[axis]));
}

TensorId gather_elements(Translator& t) {
  const std::size_t axis = t.axis(t.node.number("axis", 0));
  const Shape sides = t.shape(1), own = t.shape(0);
  const auto batch = t.items.batch_axis(t.node.input(0));
  if (batch != t.items.batch_axis(t.node.input(1)) || (batch && own[*batch] != sides[*batch]))
    refuse_mixing_items();
  View read{sides, View::dense(own).strides};
  if (sides.size() == own.size()) read.shape[axis] = own[axis];
  if (!std::ranges::equal(read.shape, own, std::less_equal()))
    throw LeftAlone("its indices do not fit its input");
  return t.build.gather_elements(t.build.view(t.input(0), read), axis, t.indices(1, own[axis]),
                                 View::dense(sides));
}

/// With constant indices, it is a gather along the axes that they name, joined into one.
TensorId gather_points(Translator& t) {
  Shape sides = t.shape(0);
  const std::int64_t depth = t.shape(1).empty() ? 0 : t.shape(1).back();
  if (t.node.number("batch_dims", 0) != 0) throw LeftAlone("no plugin has its batch_dims");
  if (depth < 1 || depth > std::ssize(sides)) throw LeftAlone("its indices do not fit its input");
  const auto batch = t.items.batch_axis(t.node.input(0));
  const bool lists_items = batch && std::cmp_less(*batch, depth);
  if (batch && lists_items != t.items.batch_axis(t.node.input(1)).has_value()) refuse_mixing_items();
  Shape steps(depth);
  if (lists_items) steps[*batch] = sides[*batch];
  const std::vector<double> indices = t.items.values(t.node.input(1), steps);
  const std::int64_t count = count_of(sides, 0, depth), points = std::ssize(indices) / depth;
  Array picks{{points}, std::vector<float>(points)};
  for (std::int64_t place = 0; place < points * depth; ++place) {
    const auto side = static_cast<double>(sides[place % depth]), index = indices[place];
    if (index >= side || index < (steps[place % depth] == 0 ? -side : 0) || count > 1 << 24)
      throw LeftAlone("one of its indices is out of range");
    float& pick = picks.values[place / depth];
    pick = static_cast<float>(pick * side + (index < 0 ? index + side : index));
  }
  sides = {count, count_of(sides) / count};
  return t.build.gather(t.build.reshape(t.input(0), sides), 0, t.build.constant(std::move(picks)));
}

/// PyTorch writes `y[..., a:b] = z` so. If the indices list such a slice in order, the result is a concat.
TensorId scatter(Translator& t) {
  const Shape sides = t.shape(0), index_sides = t.shape(1);
  const auto depth = static_cast<std::size_t>(index_sides.empty() ? 0 : index_sides.back());
  const auto batch = t.items.batch_axis(t.node.input(0));
  const bool lists_items = batch && *batch < depth;
  if (t.node.text("reduction", "none") != "none") throw LeftAlone("no plugin scatters with a reduction");
  if (depth < 1 || depth > sides.size()) throw LeftAlone("its indices do not fit its input");
  if (lists_items && !t.items.is_dynamic()) refuse_mixing_items();
  if (batch.has_value() != t.items.batch_axis(t.node.input(2)).has_value()) refuse_mixing_items();
  Shape steps(depth);
  if (lists_items) steps[*batch] = sides[*batch];
  const std::vector<double> indices = t.items.values(t.node.input(1), steps);
  if (indices.empty()) return t.input(0);

  Shape box = sides, first(sides.size());
  std::size_t axis = 0;
  for (std::size_t i = 0; i < depth; ++i) {
    const double low = indices[i], high = indices[indices.size() - depth + i];
    if (low < 0 || low > high || high >= static_cast<double>(sides[i])) continue;
    first[i] = static_cast<std::int64_t>(low);
    box[i] = static_cast<std::int64_t>(high - low) + 1;
    if (box[i] != sides[i]) axis = i;
  }
  const Shape units = View::dense({box.begin(), box.begin() + index_sides.back()}).strides;
  bool is_slice =
      count_of(box) == count_of(t.shape(2)) && count_of(box) / box[axis] == count_of(sides) / sides[axis];
  for (std::size_t place = 0; place < indices.size(); ++place) {
    const std::size_t i = place % depth;
    const auto row = static_cast<std::int64_t>(place / depth);
    is_slice = is_slice && indices[place] == static_cast<double>(first[i] + row / units[i] % box[i]);
  }
  if (!is_slice) throw LeftAlone("its indices are not those of one slice along one axis, in order");

  std::vector<TensorId> parts{t.build.reshape(t.input(2), box)};
  const std::int64_t end = first[axis] + box[axis];
  if (box != sides) t.axis(static_cast<double>(axis));
  if (first[axis] > 0) parts.insert(parts.begin(), t.build.slice(t.input(0), axis, 0, first[axis]));
  if (end < sides[axis]) parts.push_back(t.build.slice(t.input(0), axis, end, sides[axis] - end));
  return t.build.concat(parts, axis);
}

TensorId move_blocks(Translator& t) {
  t.axes_from(1);
  const Shape x = t.shape(0);
  const std::int64_t block = t.node.integers("blocksize", {1}).at(0), channels = x.at(1) / block / block;
  const std::string mode = t.node.text("mode", "DCR");
  if (mode != "DCR" && (mode != "CRD" || t.node.op != "DepthToSpace"))
    throw LeftAlone(fmt::format("no plugin has the mode '{}'", mode));
  const View view =
      t.node.op == "SpaceToDepth"
          ? View::dense({x[0], x[1], x[2] / block, block, x[3] / block, block}).transposed({0, 3, 5, 1, 2, 4})
      : mode == "DCR"
          ? View::dense({x[0], block, block, channels, x[2], x[3]}).transposed({0, 3, 4, 1, 5, 2})
          : View::dense({x[0], channels, block, block, x[2], x[3]}).transposed({0, 1, 4, 2, 5, 3});
  if (count_of(view.shape) != count_of(x)) throw LeftAlone("its blocksize does not divide its input");
  return t.build.view(t.input(0), view);
}

TensorId constant_of_shape(Translator& t) {
  const TensorId value = t.build.constant({{}, {static_cast<float>(t.node.number("value", 0))}});
  return t.build.view(value, View::broadcast({}, t.output_shape()));
}

}  // namespace

Rules copy_rules() {
  return {{"Identity", reshape},
          {"Reshape", reshape},
          {"Flatten", reshape},
          {"Squeeze", reshape},
          {"Unsqueeze", reshape},
          {"Dropout", dropout},
          {"Transpose", transpose},
          {"Slice", slice},
          {"Split", split},
          {"Concat", concat},
          {"Expand", expand},
          {"Tile", tile},
          {"Pad", pad},
          {"Resize", resize},
          {"Upsample", resize},
          {"Gather", gather},
          {"GatherElements", gather_elements},
          {"GatherND", gather_points},
          {"ScatterND", scatter},
          {"DepthToSpace", move_blocks},
          {"SpaceToDepth", move_blocks},
          {"ConstantOfShape", constant_of_shape}};
}

}  // namespace tilesmith::importing
