#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/support/error.hpp"
#include "core/support/json.hpp"

namespace tilesmith {

/// A malformed expression, or one that cannot be evaluated.
class ExpressionError : public InputError {
 public:
  using InputError::InputError;
};

/// What an expression gives, and what a parameter holds. It behaves as in Python: `True == 1 == 1.0`.
class Value {
 public:
  using List = std::vector<Value>;

  Value() = default;
  Value(bool value) : data_(value) {}
  Value(int value) : data_(std::int64_t{value}) {}
  Value(std::int64_t value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(std::string value) : data_(std::move(value)) {}
  Value(const char* value) : data_(std::string(value)) {}
  Value(List value) : data_(std::make_shared<const List>(std::move(value))) {}

  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_integer() const { return std::holds_alternative<std::int64_t>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  bool is_string() const { return std::holds_alternative<std::string>(data_); }
  bool is_list() const { return std::holds_alternative<std::shared_ptr<const List>>(data_); }

  // These throw an ExpressionError for a value of another kind.
  std::int64_t as_integer() const;  ///< Also takes a boolean, or a float that is whole.
  double as_number() const;         ///< Also takes a boolean or an integer.
  const std::string& as_string() const;
  const List& as_list() const;

  bool truthy() const;

  /// As Python prints it: `True`, `2.0`, `'text'`, `[1, 2]`.
  std::string repr() const;

  friend bool operator==(const Value& a, const Value& b);

 private:
  std::variant<std::int64_t, bool, double, std::string, std::shared_ptr<const List>> data_;
};

void to_json(Json& json, const Value& value);
/// Throws an ExpressionError for null, an object, or an integer beyond 64 signed bits.
void from_json(const Json& json, Value& value);

}  // namespace tilesmith
