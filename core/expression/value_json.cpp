#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/lists.hpp"
#include "core/expression/detail/limits.hpp"
#include "core/expression/value.hpp"

namespace tilesmith {
namespace {

Value value_from_nested_json(const Json& json, int depth) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number_unsigned() && !std::in_range<std::int64_t>(json.get<std::uint64_t>())) {
    throw ExpressionError(
        fmt::format("{} does not fit in a 64-bit signed integer; use a float", json.dump()));
  }
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (!json.is_array()) {
    throw ExpressionError(fmt::format("expected a number, a boolean, a string or a list, but got {}",
                                      json.is_object() ? "a table" : json.type_name()));
  }
  if (depth == expr::max_nesting) expr::refuse_deep_list();
  return transformed(json,
                     [depth](const Json& element) { return value_from_nested_json(element, depth + 1); });
}

}  // namespace

void to_json(Json& json, const Value& value) {
  if (value.is_bool()) {
    json = value.truthy();
  } else if (value.is_integer()) {
    json = value.as_integer();
  } else if (value.is_float()) {
    json = value.as_number();
  } else if (value.is_string()) {
    json = value.as_string();
  } else {
    json = value.as_list();
  }
}

void from_json(const Json& json, Value& value) {
  value = value_from_nested_json(json, 0);
}

}  // namespace tilesmith
