#include "core/kernel/argument_reader.hpp"

#include <fmt/format.h>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

class ArgumentReader {
 public:
  ArgumentReader(const Scope& scope, std::size_t param_count) : scope_(scope), param_count_(param_count) {}

  std::vector<ArgumentRule> read(const std::vector<Field>& fields) && {
    for (const Field& field : fields) read_argument(field);
    return std::move(args_);
  }

 private:
  bool uses_params(const Formula& formula) const {
    return !formula.variables().empty() && formula.variables().front() < param_count_;
  }

  void read_argument(const Field& field) {
    const std::string kind = fold_spelling(field.string_or("type", ""));
    ArgumentRule arg;
    if (kind == "tensormap") {
      arg.map = read_tensor_map(field);
    } else if (kind == "struct") {
      arg.fields = read_fields(field);
    } else if (kind == "texture") {
      arg.via = read_texture(field);
    } else if (kind == "pointers") {
      arg.via = read_pointers(field);
    } else {
      read_scalar_or_buffer(field, arg);
    }
    arg.name = field.at("name").as_string();
    if (contains(args_, arg.name, &ArgumentRule::name))
      field.fail(fmt::format("two arguments are named '{}'; rename one", arg.name));
    args_.push_back(std::move(arg));
  }

  std::vector<std::size_t> read_fields(const Field& field) const {
    field.allow_only(keys_of("struct"));
    std::vector<std::size_t> places;
    for (const Field& name : field.at("fields").items()) {
      const ArgumentRule& member = args_[places.emplace_back(find_argument(name, args_))];
      if (member.map || !member.fields.empty())
        name.fail(
            "a field is a scalar, a buffer, a texture or a table; list those of an inner struct in its "
            "place");
    }
    if (places.empty()) field.at("fields").fail("expected the names of earlier arguments");
    return places;
  }

  TensorMapRule read_tensor_map(const Field& field) const {
    field.allow_only(keys_of("tensor_map"));
    const Field buffer = field.at("buffer");
    TensorMapRule map{.buffer = find_argument(buffer, args_)};
    const auto formulas_in = [&](const Field& list) {
      return transformed(list.items(), [&](const Field& item) { return Formula(item, scope_); });
    };
    std::size_t axes = args_[map.buffer].shape.size();
    if (const auto shape = field.find("shape"); shape && axes > 0) {
      map.shape = formulas_in(*shape);
      axes = map.shape.size();
      if (axes < 1 || axes > 5) shape->fail("expected one to five sides");
    }
    if (axes < 1 || axes > 5) buffer.fail("expected an earlier buffer with one to five axes");
    const auto for_each_axis = [&](const Field& list) {
      auto formulas = formulas_in(list);
      if (formulas.size() != axes)
        list.fail(fmt::format("expected one for each of the buffer's {} axes", axes));
      return formulas;
    };
    map.box = for_each_axis(field.at("box"));
    if (const auto steps = field.find("steps")) map.steps = for_each_axis(*steps);
    if (const auto swizzle = field.find("swizzle")) map.swizzle = Formula(*swizzle, scope_);
    map.tf32 = field.bool_or("tf32", false);
    if (map.tf32 && args_[map.buffer].type != DataType::f32)
      field.at("tf32").fail("only an f32 buffer can be rounded to tf32");
    return map;
  }

  const ArgumentRule& earlier_buffer(const Field& name) const {
    const ArgumentRule& buffer = args_[find_argument(name, args_)];
    if (!buffer.is_buffer() || buffer.shape.empty())
      name.fail("expected an earlier buffer with at least one axis");
    return buffer;
  }

  Indirection read_pointers(const Field& field) const {
    field.allow_only(keys_of("pointers"));
    Indirection table{.by_rows = field.find("rows").has_value()};
    if (table.by_rows == !field.items_of("buffers").empty())
      field.fail(
          "give either `buffers`, for a pointer to each, or `rows`, for a pointer to each row of one buffer");
    for (const Field& name : table.by_rows ? std::vector{field.at("rows")} : field.items_of("buffers"))
      table.buffers.push_back(earlier_buffer(name).name);
    return table;
  }

  Indirection read_texture(const Field& field) const {
    field.allow_only(keys_of("texture"));
    const ArgumentRule& buffer = earlier_buffer(field.at("buffer"));
    const auto filter = field.find("filter");
    Texture texture{.interpolates = filter && filter->as_choice({"point", "linear"}) == "linear",
                    .normalized_coordinates = field.bool_or("normalized_coordinates", false),
                    .normalized_values = field.bool_or("normalized_values", false),
                    .layered = field.bool_or("layered", false),
                    .array = field.bool_or("array", false)};
    if (const auto channels = field.find("channels")) {
      texture.channels = channels->as_integer(1, size_of(buffer.type) == 8 ? 2 : 4);
      const Formula& last = buffer.shape.back();
      if (texture.channels == 3)
        channels->fail("a texel has 1, 2 or 4 channels; pad the buffer's last axis to 4");
      if (texture.channels > 1 && (!last.variables().empty() || last.integer({}) != texture.channels))
        channels->fail(fmt::format("the last axis of '{}' must be this number", buffer.name));
    }
    const int axes =
        static_cast<int>(buffer.shape.size()) - (texture.layered ? 1 : 0) - (texture.channels > 1 ? 1 : 0);
    if (axes < 1 || axes > (texture.layered ? 2 : 3))
      field.at("buffer").fail(
          "besides any channels, a texture has one to three axes, or layers of one or two");
    if (texture.normalized_values && (is_floating(buffer.type) || size_of(buffer.type) > 2))
      field.at("normalized_values").fail("only 8-bit and 16-bit integers can be read as floats");
    if (texture.interpolates && buffer.type != DataType::f32 && buffer.type != DataType::f16 &&
        !texture.normalized_values)
      filter->fail("only f32, f16 and integers with `normalized_values` can be interpolated");
    if (const auto address = field.find("address")) read_address_modes(*address, axes, texture);
    return {.buffers = {buffer.name}, .texture = texture};
  }

  static void read_address_modes(const Field& field, std::size_t axes, Texture& texture) {
    for (const Field& item : field.items()) {
      const AddressMode mode = texture.address.emplace_back(item.as_enum<AddressMode>());
      // The driver would clamp instead.
      if ((mode == AddressMode::wrap || mode == AddressMode::mirror) && !texture.normalized_coordinates)
        item.fail("this mode needs normalized_coordinates = true");
    }
    if (texture.address.size() == 1) texture.address = std::vector(axes, texture.address.front());
    if (texture.address.size() != axes)
      field.fail(fmt::format("expected one mode, or one for each of {} axes", axes));
  }

  void read_scalar_or_buffer(const Field& field, ArgumentRule& arg) const {
    static const std::vector<std::string> either = [] {
      std::vector<std::string> keys = keys_of("buffer");
      for (const std::string& key : keys_of("scalar")) add_once(keys, key);
      return keys;
    }();
    field.allow_only(either);
    arg.name = field.at("name").as_string();
    arg.type = field.at("type").as_enum<DataType>(data_type_aliases());
    if (field.find("value").has_value() == field.find("shape").has_value()) {
      field.fail(fmt::format("give '{}' either a `value` (a scalar) or a `shape` (a buffer)", arg.name));
    }
    if (field.find("value")) {
      read_scalar(field, arg);
    } else {
      read_buffer(field, arg);
      read_combination(field, arg);
      read_origin(field, arg);
      read_view(field, arg);
    }
  }

  void read_scalar(const Field& field, ArgumentRule& arg) const {
    field.allow_only(keys_of("scalar"));
    arg.value = Formula(field.at("value"), scope_);
    arg.runtime = field.bool_or("runtime", false);
    if (arg.runtime && !field.at("value").as_expression().names().empty())
      field.at("runtime").fail(
          "a caller can only choose a value that is a plain number; for a size, use `dynamic`");
    if (arg.runtime && is_small_float(arg.type))
      field.at("runtime").fail("C has no such float to pass; make it a buffer of one element");
    const auto range = field.find("range");
    if (!range) return;
    if (!arg.runtime) range->fail("only a scalar with `runtime = true` takes other values; remove the range");
    read_range(*range, arg, [this](const Field& end) {
      Formula formula(end, scope_);
      if (!formula.variables().empty()) end.fail("this cannot depend on a parameter or on the dynamic size");
      return formula;
    });
    const double value = arg.value->number({});
    if (!(arg.low.number({}) <= value && value <= arg.high.number({})))
      range->fail("the range does not hold the scalar's `value`; widen it");
  }

  template <class ReadEnd>
  static void read_range(const Field& range, ArgumentRule& arg, const ReadEnd& read_end) {
    const std::vector<Field> ends = range.items();
    if (ends.size() != 2) range.fail("expected [low, high]");
    arg.low = read_end(ends[0]);
    arg.high = read_end(ends[1]);
    arg.has_range = true;
  }

  /// Candidates whose outputs differ in shape are compared on what their callers would make of them.
  void read_combination(const Field& field, ArgumentRule& arg) const {
    const auto follows = [this](const Formula& side) { return uses_params(side); };
    const auto how = field.find("combine"), checked = field.find("checked_shape");
    const bool is_shaped = !is_scratch(arg.role) && std::ranges::any_of(arg.shape, follows);
    if (!is_shaped && !how && !checked) return;
    if (arg.role != Role::out && (arg.role != Role::inout || arg.fill != Fill::zeros)) {
      (is_shaped ? field.at("shape")
       : how     ? *how
                 : *checked)
          .fail(is_shaped ? "all candidates share this input, so it cannot depend on a parameter; for "
                            "scratch memory use role = \"workspace\""
                          : "this is for an `out` buffer, or an `inout` one with fill = \"zeros\"");
    }
    if (how && checked) how->fail("give either this or `checked_shape`");
    arg.combine = checked ? Combine::crop
                  : how   ? *from_name<Combine>(how->as_choice({"sum", "max", "min"}))
                          : Combine::sum;
    if (checked) {
      arg.combined_shape =
          transformed(checked->items(), [this](const Field& side) { return Formula(side, scope_); });
      if (std::ranges::any_of(arg.combined_shape, follows))
        checked->fail("this is the same for all candidates, so it cannot depend on a parameter");
      if (arg.combined_shape.size() != 1 && arg.combined_shape.size() != arg.shape.size())
        checked->fail("expected a size for each axis, or one count of leading elements");
      return;
    }
    for (const Formula& side : arg.shape)
      arg.combined_shape.push_back((is_shaped ? follows(side) : arg.combined_shape.empty()) ? Formula(1)
                                                                                            : side);
  }

  /// Where a buffer's contents come from, and where they go.
  static void read_origin(const Field& field, ArgumentRule& arg) {
    if (const auto runtime = field.find("runtime")) runtime->fail("this is for scalars; remove it");
    if (const auto file = field.find("file")) {
      if (!is_input(arg.role)) file->fail("only inputs are read from a file; for an output, use `expected`");
      if (field.find("fill") || field.find("range")) file->fail("give either a file, or `fill` and `range`");
    }
    if (const auto expected = field.find("expected")) {
      if (!is_output(arg.role)) expected->fail("only outputs are expected; give this one role = \"out\"");
      arg.has_expected = true;
    }
    if (const auto constant = field.find("constant")) {
      arg.constant = constant->as_string();
      if (arg.constant.empty() || arg.constant.find('\n') != std::string::npos)
        constant->fail("expected the name of a __constant__ variable");
      arg.weights = true;
    }
    if (arg.weights && arg.role != Role::in)
      field.fail(fmt::format("'{}' is written to, so it cannot be weights or a constant", arg.name));
  }

  static void read_view(const Field& field, ArgumentRule& arg) {
    for (const Field& item : field.items_of("view")) {
      const auto axis =
          static_cast<std::size_t>(item.as_integer(0, static_cast<std::int64_t>(arg.shape.size()) - 1));
      if (contains(arg.view, axis)) item.fail("this axis is listed twice");
      arg.view.push_back(axis);
    }
    const bool whole = arg.view.empty();
    for (std::size_t axis = 0; axis < arg.shape.size(); ++axis) {
      const Formula& side = arg.shape[axis];
      if (whole) arg.view.push_back(axis);
      if (!contains(arg.view, axis) && (!side.variables().empty() || side.integer({}) != 1))
        field.at("view").fail("only an axis of size 1 can be left out");
    }
  }

  void read_buffer(const Field& field, ArgumentRule& arg) const {
    if (const auto role = field.find("role")) arg.role = role->as_enum<Role>(kRoleAliases);
    if (const auto fill = field.find("fill")) {
      arg.fill = fill->as_enum<Fill>(kFillAliases);
      if (!is_input(arg.role) && (arg.role != Role::workspace || arg.fill != Fill::zeros)) {
        fill->fail("only inputs are filled; for an output that must start at zero, use role = \"inout\"");
      }
    }
    arg.weights = field.bool_or("weights", false);
    const auto contents = [&](const Field& part) {
      Formula formula(part, scope_);
      if (!is_scratch(arg.role) && uses_params(formula)) {
        part.fail(
            "all candidates share this buffer, so it cannot depend on a parameter; "
            "for scratch memory use role = \"workspace\"");
      }
      return formula;
    };
    for (const Field& side : field.items_of("shape")) arg.shape.emplace_back(side, scope_);
    arg.low = Formula(is_floating(arg.type) ? -1 : 0);
    arg.high = Formula(is_floating(arg.type) || arg.type == DataType::boolean ? 1 : 100);
    if (const auto range = field.find("range")) read_range(*range, arg, contents);
    const auto density = field.find("density");
    arg.density = density ? contents(*density) : Formula(0.5);
  }

  const Scope& scope_;
  std::size_t param_count_;
  std::vector<ArgumentRule> args_;
};

}  // namespace

std::vector<ArgumentRule> read_arguments(const std::vector<Field>& fields, const Scope& scope,
                                         std::size_t param_count) {
  return ArgumentReader(scope, param_count).read(fields);
}

std::size_t find_argument(const Field& name, const std::vector<ArgumentRule>& args) {
  const auto names = transformed(args, &ArgumentRule::name);
  return index_in(names, name.as_choice(names));
}

}  // namespace tilesmith
