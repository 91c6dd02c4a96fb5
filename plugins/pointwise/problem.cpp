#include "plugins/pointwise/problem.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "plugins/pointwise/input_reader.hpp"
#include "plugins/pointwise/sources.hpp"

namespace tilesmith::plugin::pointwise {
namespace {

constexpr std::size_t most_inputs = 64;

bool is_short_list(const Json& list) {
  return list.is_array() && !list.empty() && list.size() <= most_inputs;
}

std::vector<std::string> read_names(const KeyReader& keys, const Json& inputs) {
  const std::string form = fmt::format("must be a list of 1 to {} tables, each with a name", most_inputs);
  if (!is_short_list(inputs)) keys.reject("inputs", form);
  std::vector<std::string> names;
  for (const Json& input : inputs) {
    if (!input.contains("name") || !input["name"].is_string()) keys.reject("inputs", form);
    const auto name = input["name"].get<std::string>();
    std::string objection = formula::objection_to_name(name);
    if (name == "y" || name == "batch" || name == "concat" || name == "sources" ||
        (name == "length" && keys.has("length")))
      objection = "is the layer's own";
    if (std::ranges::count(names, name) != 0) objection = "is taken";
    if (!objection.empty())
      keys.reject("inputs",
                  fmt::format("has the name {}, which {}; choose another", input["name"].dump(), objection));
    names.push_back(name);
  }
  return names;
}

std::vector<std::size_t> read_parts(const KeyReader& concat, const Json& list,
                                    const std::vector<std::string>& names) {
  const std::string form =
      fmt::format("must list from 1 to {} of the names {}", most_inputs, fmt::join(names, ", "));
  if (!is_short_list(list)) concat.reject("inputs", form);
  std::vector<std::size_t> parts;
  for (const Json& name : list) {
    parts.push_back(std::ranges::find(names, name.is_string() ? name.get<std::string>() : "") -
                    names.begin());
    if (parts.back() == names.size()) concat.reject("inputs", form);
  }
  return parts;
}

void check_parts(const KeyReader& keys, const Layout& layout, const std::vector<std::size_t>& parts) {
  const std::size_t axis = *layout.concat_axis;
  Sizes lengths;
  for (const std::size_t part : parts) lengths.push_back(layout.inputs[part].sides[axis].length);
  if (std::reduce(lengths.begin(), lengths.end()) == layout.shape[axis]) return;
  keys.reject("concat",
              fmt::format("joins {} along axis {}, where y has {}; correct the parts' shape or extent",
                          fmt::join(lengths, " + "), axis, layout.shape[axis]));
}

/// Marks the inputs that are indices.
std::vector<bool> checked_indices(const KeyReader& keys, const Layout& layout,
                                  const std::vector<std::size_t>& parts) {
  std::vector<bool> are_indices(layout.inputs.size());
  for (const Input& input : layout.inputs) {
    if (!input.indices) continue;
    const Input& indices = layout.inputs[*input.indices];
    if (!indices.type.is_integer() || indices.sides_of_form(Form::plain) != std::ssize(layout.shape) ||
        std::ranges::count(parts, *input.indices) != 0) {
      keys.reject("inputs",
                  fmt::format("has '{}' as the indices of '{}'; give it an integer dtype, and no pad, "
                              "resize, gather or place in concat",
                              indices.name, input.name));
    }
    are_indices[*input.indices] = true;
  }
  return are_indices;
}

/// Reads the expression, and lists the variables that it uses in `layout`.
formula::Expression read_expression(const Json& json, Layout& layout, const std::vector<std::size_t>& parts) {
  const KeyReader keys(json);
  const std::vector<bool> are_indices = checked_indices(keys, layout, parts);
  std::vector<std::string> names, needed;
  std::vector<std::vector<std::size_t>> variables;
  const auto offer = [&](const std::string& name, const std::vector<std::size_t>& inputs) {
    names.push_back(name);
    variables.push_back(inputs);
    if (!are_indices[inputs.front()]) needed.push_back(name);
  };
  if (!parts.empty()) offer("concat", parts);
  for (std::size_t i = 0; i < layout.inputs.size(); ++i) {
    if (std::ranges::count(parts, i) == 0) offer(layout.inputs[i].name, {i});
  }
  if (keys.has("length")) {
    names.emplace_back("length");
    variables.emplace_back();
  }
  if (!keys.has("expression") && needed.size() > 1)
    keys.reject("expression", fmt::format("is missing; give one over {}", fmt::join(needed, ", ")));
  const std::string text = keys.has("expression") ? json.at("expression").get<std::string>() : needed.front();

  const formula::Expression over_all("expression", text, names);
  std::vector<std::string> used;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (over_all.uses(i)) {
      used.push_back(names[i]);
      layout.variables.push_back(variables[i]);
    } else if (std::ranges::count(needed, names[i]) != 0) {
      keys.reject("expression", fmt::format("does not use {0}; use it, or remove {0}", names[i]));
    }
  }
  return {"expression", text, used};
}

/// With 0, it has no length.
Problem parse_at_length(Json json, const tilesmith_device& device, std::int64_t length) {
  const bool is_per_token = put_length(json, "shape", length);
  const KeyReader keys(json);
  const Operator common(keys, device);
  const std::int64_t batch = keys.integer("batch", 1, max_elements);
  Layout layout = {.shape = read_shape(keys), .is_per_token = is_per_token};
  check_buffer_size("y", {{"batch", batch}, {"shape", volume(layout.shape)}});

  const std::vector<std::string> names = read_names(keys, json.at("inputs"));
  std::vector<std::size_t> parts;
  if (keys.has("concat")) {
    if (!keys.is_table("concat")) keys.reject("concat", "must be a table of axis and inputs");
    const KeyReader concat = keys.table("concat", {"axis", "inputs"});
    layout.concat_axis = concat.integer("axis", 0, std::ssize(layout.shape) - 1);
    if (is_per_token && layout.concat_axis == 0)
      concat.reject("axis", "is the length, along which nothing can be joined");
    parts = read_parts(concat, json.at("concat").value("inputs", Json()), names);
  }
  for (const Json& table : json.at("inputs")) {
    InputContext context = {common.dtype, layout.shape, names, is_per_token, length};
    if (std::ranges::count(parts, layout.inputs.size()) != 0) context.joined_along = layout.concat_axis;
    const Input& input = layout.inputs.emplace_back(read_input(table, context));
    check_buffer_size(input.name, {{"batch", batch}, {"inputs", input.item_stride()}});
  }
  if (layout.concat_axis) check_parts(keys, layout, parts);
  formula::Expression expression = read_expression(json, layout, parts);
  std::optional<ElementType> integers;
  if (keys.has("out_dtype")) {
    // The range of i32 is cut to where f32 has every integer.
    integers = keys.choice("out_dtype", {"u8", "i32"}) == 0 ? ElementType{"u8", "unsigned char", 1, 0, 255}
                                                            : ElementType{"i32", "int", 4, -0x1p24, 0x1p24};
  }
  const bool averages = keys.boolean("average");
  if (averages && (!is_per_token || integers))
    keys.reject("average", R"(needs a shape that begins with "length", and cannot go with out_dtype)");
  return {common, batch, layout, with_merged_axes(layout), std::move(expression), integers, 1, 0, averages};
}

}  // namespace

std::int64_t volume(const Sizes& shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t Input::item_stride() const {
  return weights ? 0 : volume(shape);
}

std::int64_t Problem::item() const {
  return given.is_per_token ? volume(given.shape) / max_length * length : volume(given.shape);
}

std::string Problem::item_text() const {
  return given.is_per_token ? fmt::format("(length * {})", item() / length) : std::to_string(item());
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  if (keys.has("length") != keys.has("max_length"))
    keys.reject(keys.has("length") ? "length" : "max_length", "needs both length and max_length");
  if (!keys.has("length")) return parse_at_length(json, device, 0);
  const std::int64_t length = keys.integer("length", 1, max_size),
                     most = keys.integer("max_length", std::max<std::int64_t>(length, 2), max_size);
  // What an input reads moves in proportion, so the two ends show that it stays within its buffer.
  parse_at_length(json, device, 1);
  Problem p = parse_at_length(json, device, most);
  p.length = length;
  p.max_length = most;
  return p;
}

}  // namespace tilesmith::plugin::pointwise
