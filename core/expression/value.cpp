#include "core/expression/value.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/expression/detail/numbers.hpp"
#include "core/expression/detail/operators.hpp"

namespace tilesmith {
namespace {

[[noreturn]] void refuse_value_kind(std::string_view wanted, const Value& found) {
  throw ExpressionError(fmt::format("expected {}, but got {}", wanted, expr::describe(found)));
}

std::string python_float_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt picks the same digits as Python and turns to exponents at the same sizes, but drops ".0".
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

std::string python_string_repr(const std::string& text) {
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  std::string quoted(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\') {
      quoted += {'\\', c};
    } else if (const std::size_t i = std::string_view("\n\r\t").find(c); i != text.npos) {
      quoted += {'\\', "nrt"[i]};
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7F) {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + quote;
}

}  // namespace

/// Lists share their parts, so a small one can stand for a huge tree. Measuring each once keeps limits cheap.
struct Value::MeasuredList {
  explicit MeasuredList(List list) : values(std::move(list)) {
    for (const Value& value : values) {
      weight += value.weight();
      depth = std::max(depth, value.depth() + 1);
    }
  }

  List values;
  std::size_t weight = 1;
  int depth = 1;
};

Value::Value(std::string value)
    : kind_(Kind::string), shared_(std::make_shared<std::string>(std::move(value))) {}

Value::Value(List value) : kind_(Kind::list), shared_(std::make_shared<MeasuredList>(std::move(value))) {}

std::int64_t Value::whole_float() const {
  if (!is_float() || std::trunc(float_) != float_) refuse_value_kind("an integer", *this);
  return expr::truncate(float_);
}

double Value::as_number() const {
  if (is_string() || is_list()) refuse_value_kind("a number", *this);
  return is_float() ? float_ : static_cast<double>(integer_);
}

const std::string& Value::as_string() const {
  if (!is_string()) refuse_value_kind("a string", *this);
  return *static_cast<const std::string*>(shared_.get());
}

const Value::MeasuredList& Value::measured_list() const {
  if (!is_list()) refuse_value_kind("a list", *this);
  return *static_cast<const MeasuredList*>(shared_.get());
}

const Value::List& Value::as_list() const {
  return measured_list().values;
}

bool Value::is_zero_or_empty() const {
  if (is_string()) return as_string().empty();
  return is_list() ? as_list().empty() : as_number() == 0;
}

std::size_t Value::weight() const {
  if (is_string()) return 1 + as_string().size() / 64;
  return is_list() ? measured_list().weight : 1;
}

int Value::depth() const {
  return is_list() ? measured_list().depth : 0;
}

std::string Value::repr() const {
  if (is_bool()) return truthy() ? "True" : "False";
  if (is_integer()) return std::to_string(integer_);
  if (is_float()) return python_float_repr(float_);
  if (is_string()) return python_string_repr(as_string());
  return fmt::format("[{}]", fmt::join(transformed(as_list(), &Value::repr), ", "));
}

bool operator==(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return std::is_eq(expr::order(a, b));
  if (a.kind_ != b.kind_) return false;
  return a.is_string() ? a.as_string() == b.as_string() : a.as_list() == b.as_list();
}

}  // namespace tilesmith
