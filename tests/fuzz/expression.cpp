#include "core/expression/expression.hpp"

#include <array>

#include "tests/fuzz/fuzz_target.hpp"

void read_input(const std::string& bytes) {
  using namespace tilesmith;
  Scope scope;
  for (const char* name : {"a", "b", "s"}) scope.define_variable(name);
  scope.define_alias("c", Expression::parse("a * b"));
  const Expression expression = Expression::parse(bytes).bind(scope);
  for (const std::int64_t a : {std::int64_t{7}, INT64_MIN})
    expression.evaluate(std::array<Value, 3>{a, -1, "text"});
}
