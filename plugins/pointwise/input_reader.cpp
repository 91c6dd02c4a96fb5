#include "plugins/pointwise/input_reader.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace tilesmith::plugin::pointwise {
namespace {

constexpr std::size_t most_axes = 8;
constexpr std::int64_t most_interpolated_axes = 3;

/// The simplest fraction that rounds to the same f32, so that a scale of 0.33333334 is a third.
void set_scale(Side& side, double scale) {
  std::int64_t last_numerator = 0, last_denominator = 1;
  side.numerator = 1;
  side.denominator = 0;
  for (double rest = scale; rest <= real(max_size); rest = 1 / (rest - std::floor(rest))) {
    const auto term = static_cast<std::int64_t>(rest);
    const std::int64_t numerator = term * side.numerator + last_numerator;
    const std::int64_t denominator = term * side.denominator + last_denominator;
    if (std::max(numerator, denominator) > max_size) return;
    last_numerator = std::exchange(side.numerator, numerator);
    last_denominator = std::exchange(side.denominator, denominator);
    if (static_cast<float>(real(numerator) / real(denominator)) == static_cast<float>(scale)) return;
  }
}

class InputReader {
 public:
  InputReader(Json table, const InputContext& context) : table_(std::move(table)), context_(context) {}

  Input read() && {
    input_.name = table_.at("name").get<std::string>();
    read_type();
    const bool has_length =
        keys_.has("shape") ? put_length(table_, "shape", context_.length) : context_.is_per_token;
    input_.shape = keys_.has("shape") ? read_shape(keys_) : context_.shape;
    input_.weights = keys_.has("weights") && keys_.boolean("weights");
    input_.is_per_token = has_length && !input_.weights;
    // Without an `extent`, strides walk all of y, and otherwise the input's own axes are the last of y's.
    const bool walks_length = keys_.has("extent")    ? put_length(table_, "extent", context_.length)
                              : keys_.has("strides") ? context_.is_per_token
                                                     : has_length;
    read_view();
    std::string form;
    for (const char* other : {"pad", "resize", "gather"}) {
      if (!keys_.has(other)) continue;
      if (!keys_.is_table(other)) keys_.reject(other, "must be a table");
      if (!form.empty()) keys_.reject(other, fmt::format("cannot go with {}; use two layers", form));
      form = other;
    }
    if (form == "pad") read_pad();
    if (form == "resize") read_resize();
    if (form == "gather") read_gather();
    check_sides(form);
    check_length(walks_length);
    if (keys_.has("range")) read_range();
    return std::move(input_);
  }

 private:
  std::size_t rank() const { return context_.shape.size(); }

  Sizes for_each_axis(const KeyReader& keys, const std::string& name, std::int64_t min) const {
    Sizes values = keys.integers(name, min);
    if (values.size() != rank())
      keys.reject(name, fmt::format("must have one number for each of y's {} axes", rank()));
    return values;
  }

  static std::size_t choice_or_first(const KeyReader& keys, const std::string& name,
                                     const std::vector<std::string>& choices) {
    return keys.has(name) ? keys.choice(name, choices) : 0;
  }

  void read_type() {
    const std::vector<ElementType> types = {{"f32", "float", 4},
                                            {"f16", "__half", 2},
                                            {"bf16", "__nv_bfloat16", 2},
                                            {"u8", "unsigned char", 1, 0, 255},
                                            {"i8", "signed char", 1, -128, 127},
                                            {"i32", "int", 4, -0x1p31, 0x1p31 - 1},
                                            {"i64", "long long", 8, -0x1p53, 0x1p53}};
    std::vector<std::string> names(types.size());
    std::ranges::transform(types, names.begin(), &ElementType::name);
    input_.type = keys_.has("dtype") ? types[keys_.choice("dtype", names)]
                                     : *std::ranges::find(types, name_of(context_.dtype), &ElementType::name);
  }

  void read_view() {
    Sizes extent = context_.shape, strides(rank());
    if (keys_.has("strides")) {
      strides = for_each_axis(keys_, "strides", -max_size);
      if (keys_.has("extent")) extent = for_each_axis(keys_, "extent", 1);
    } else {
      for (const char* key : {"extent", "offset"}) {
        if (keys_.has(key)) keys_.reject(key, "needs strides; give them, or remove it");
      }
      if (input_.shape.size() > rank())
        keys_.reject("shape", fmt::format("has more axes than y's {}; give strides too", rank()));
      extent = input_.shape;
      extent.insert(extent.begin(), rank() - extent.size(), 1);
      std::exclusive_scan(extent.rbegin(), extent.rend(), strides.rbegin(), std::int64_t{1},
                          std::multiplies());
    }
    if (keys_.has("offset"))
      input_.offset = keys_.integer("offset", input_.is_per_token ? -max_elements : 0, max_elements);
    input_.counts_from_end = input_.offset < 0;
    if (input_.counts_from_end) input_.offset += volume(input_.shape);

    double first = real(input_.offset), last = first;
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      (strides[axis] < 0 ? first : last) += real(strides[axis]) * real(extent[axis] - 1);
      input_.sides.push_back({.length = axis == context_.joined_along ? extent[axis] : context_.shape[axis],
                              .extent = extent[axis],
                              .stride = extent[axis] == 1 ? 0 : strides[axis]});
    }
    if (first < 0 || last >= real(volume(input_.shape))) {
      keys_.reject("strides",
                   fmt::format("reach element {:.0f} of an item that has {}; check them against its "
                               "shape, offset and extent",
                               first < 0 ? first : last, volume(input_.shape)));
    }
  }

  void read_pad() {
    const KeyReader pad = keys_.table("pad", {"before", "mode", "value"});
    const Form form = std::array{Form::constant, Form::reflect, Form::edge, Form::wrap}.at(
        choice_or_first(pad, "mode", {"constant", "reflect", "edge", "wrap"}));
    const Sizes before = for_each_axis(pad, "before", 0);
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      Side& side = input_.sides[axis];
      side.before = before[axis];
      if (side.before + side.extent > side.length) {
        pad.reject("before",
                   fmt::format("and the input take {} places along axis {}, where it has only {} of "
                               "y; crop with strides and offset",
                               side.before + side.extent, axis, side.length));
      }
      if (side.extent != side.length) side.form = form;
    }
    if (!pad.has("value")) return;
    if (form != Form::constant) pad.reject("value", "is only for the mode constant; remove it");
    const Json& value = table_.at("pad").at("value");
    if (value.is_string()) {
      input_.fill = pad.choice("value", {"inf", "-inf"}) == 0 ? HUGE_VALF : -HUGE_VALF;
    } else if (value.is_number() && std::abs(value.get<double>()) <= FLT_MAX) {
      input_.fill = value.get<float>();
    } else {
      pad.reject("value", R"(must be a number that f32 holds, "inf" or "-inf")");
    }
  }

  void read_resize() {
    const KeyReader resize = keys_.table("resize", {"mode", "coordinates", "rounding", "scales"});
    const Form form =
        choice_or_first(resize, "mode", {"nearest", "linear"}) == 0 ? Form::nearest : Form::linear;
    input_.coordinates =
        static_cast<Coordinates>(choice_or_first(resize, "coordinates",
                                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                  "align_corners", "asymmetric", "tf_half_pixel_for_nn"}));
    input_.rounding = static_cast<Rounding>(
        choice_or_first(resize, "rounding", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    const Json scales = table_.at("resize").value("scales", Json());
    if (!scales.is_null() && !is_list_of_numbers(scales, rank()))
      resize.reject("scales", fmt::format("must have one number for each of y's {} axes", rank()));

    for (std::size_t axis = 0; axis < rank(); ++axis) {
      Side& side = input_.sides[axis];
      side.numerator = side.length;
      side.denominator = side.extent;
      if (!scales.is_null()) {
        const auto scale = scales[axis].get<double>();
        if (!(std::abs(scale * real(side.extent) - real(side.length)) < 1) || scale < 1 / real(max_size) ||
            scale > real(max_size)) {
          resize.reject("scales", fmt::format("has {} for axis {}, which does not take {} to y's {}; correct "
                                              "one of them",
                                              scale, axis, side.extent, side.length));
        }
        set_scale(side, scale);
      }
      if (side.extent > 1 && (side.extent != side.length || side.numerator != side.denominator))
        side.form = form;
    }
    if (input_.sides_of_form(Form::linear) > most_interpolated_axes)
      keys_.reject("resize",
                   fmt::format("interpolates more than {} axes; use two layers", most_interpolated_axes));
  }

  void read_gather() {
    const KeyReader gather = keys_.table("gather", {"axis", "indices"});
    input_.sides[gather.integer("axis", 0, std::ssize(context_.shape) - 1)].form = Form::gather;
    const auto found = std::ranges::find(
        context_.names,
        gather.is_text("indices") ? table_.at("gather").at("indices").get<std::string>() : "");
    if (found == context_.names.end())
      gather.reject("indices",
                    fmt::format("must name one of the inputs: {}", fmt::join(context_.names, ", ")));
    input_.indices = found - context_.names.begin();
  }

  void check_sides(const std::string& form) const {
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      const Side& side = input_.sides[axis];
      if (side.form != Form::plain && axis == context_.joined_along)
        keys_.reject(form, fmt::format("changes axis {}, which concat joins; use two layers", axis));
      if (side.form == Form::plain && side.extent != 1 && side.extent != side.length) {
        keys_.reject(keys_.has("extent") ? "extent" : "shape",
                     fmt::format("has {} where y has {}, along axis {} of y; only a size of 1 broadcasts",
                                 side.extent, side.length, axis));
      }
    }
  }

  /// Only strides, and the indices of a gather, can follow the length.
  void check_length(bool walks_length) const {
    const Side& side = input_.sides.front();
    const bool is_aligned = keys_.has("strides") || input_.shape.size() == rank();
    if (walks_length && !(context_.is_per_token && is_aligned && side.form == Form::plain) &&
        context_.length > 1)
      keys_.reject("shape",
                   "may walk the length only along the first axis of y, and that must be the length too");
    if (context_.is_per_token && side.form != Form::plain && side.form != Form::gather)
      keys_.reject("shape", "cannot be padded or resized along the length");
  }

  void read_range() {
    const Json& ends = table_.at("range");
    const ElementType& type = input_.type;
    const double most = type.is_integer() ? type.most : type.name == "f16" ? 65504 : 1e38;
    const double least = type.is_integer() ? type.least : -most;
    if (!is_list_of_numbers(ends, 2) || ends[0] < least || ends[0] > ends[1] || ends[1] > most)
      keys_.reject("range", fmt::format("must be [low, high], within [{}, {}]", least, most));
    input_.range = {ends[0].get<double>(), ends[1].get<double>()};
  }

  static bool is_list_of_numbers(const Json& list, std::size_t length) {
    return list.is_array() && list.size() == length &&
           std::all_of(list.begin(), list.end(), [](const Json& item) { return item.is_number(); });
  }

  Json table_;
  const InputContext& context_;
  KeyReader keys_{table_};
  Input input_{};
};

}  // namespace

bool put_length(Json& table, const char* key, std::int64_t length) {
  const auto list = table.find(key);
  if (length == 0 || list == table.end() || !list->is_array() || list->empty() || list->front() != "length")
    return false;
  list->front() = length;
  return true;
}

Sizes read_shape(const KeyReader& keys) {
  Sizes shape = keys.integers("shape");
  if (shape.empty() || shape.size() > most_axes)
    keys.reject("shape", fmt::format("must have from 1 to {} sizes", most_axes));
  std::vector<std::pair<std::string, std::int64_t>> sides;
  for (const std::int64_t size : shape) sides.emplace_back("shape", size);
  check_buffer_size("an item", sides);
  return shape;
}

Input read_input(const Json& table, const InputContext& context) {
  try {
    const Json named = {{"it", table}};
    KeyReader(named).table("it", {"name", "shape", "dtype", "weights", "strides", "offset", "extent", "pad",
                                  "resize", "gather", "range"});
    return InputReader(table, context).read();
  } catch (const BadProblem& error) {
    throw BadProblem("inputs",
                     fmt::format("input '{}': {}", table.at("name").get<std::string>(), error.what()));
  }
}

}  // namespace tilesmith::plugin::pointwise
