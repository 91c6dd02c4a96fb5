#pragma once

// The C++ form of the descriptions in docs/kernels.md.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace tilesmith::plugin {

using Value = std::variant<bool, std::int64_t, double, std::string>;
using Expr = Value;  ///< A string is an expression here.
using Table = std::vector<std::pair<std::string, Value>>;

struct Rule {
  std::string rule;
  std::string why;
};

struct Param {
  std::string name;
  std::vector<Value> values;
};

struct TensorMap {
  std::string buffer;
  std::vector<Expr> box;
  Expr swizzle = 0;
  bool tf32 = false;
  std::vector<Expr> steps;  ///< Empty for all 1.
  std::vector<Expr> shape;  ///< Empty for the buffer's own.
};

struct Argument {
  std::string name;
  std::string type;
  std::optional<Expr> value;  ///< Makes it a scalar.
  std::vector<Expr> shape;
  std::string role = "in";
  double magnitude = 1;  ///< Random values lie within this of `centre`.
  double centre = 0;
  double density = 0.5;
  bool weights = false;
  std::vector<int> view;                ///< The axes as PyTorch shows them. Empty for all, in order.
  std::optional<TensorMap> tensor_map;  ///< Makes it one, and it then needs only a name.
  std::vector<std::string> fields;      ///< Likewise, a struct of these arguments.
};

struct Launch {
  std::string entry;
  std::vector<Expr> grid = {"blocks"};
  std::vector<Expr> block = {"threads"};
  Expr shared_memory = 0;
  std::vector<std::string> args;  ///< Empty for all.
  std::vector<Expr> cluster;
  std::optional<Expr> overlap;
};

/// One kernel family. Its macros are the layer's constants, its parameters and its `macros`, in capitals.
struct Family {
  std::string name;
  std::optional<std::string> source;  ///< By default, `<plugin>/<name>/kernel.cu`.
  std::vector<Param> params;
  Table constants;  ///< Whole numbers that replace the layer's, whose own expressions must not read them.
  Table let;
  Table macros;  ///< Like `let`, but seen by the kernel too.
  std::vector<Rule> constraints;
  std::vector<Rule> valid_when;
  std::vector<Table> start;
  Table portable, fallback;
  std::vector<Argument>
      scratch;  ///< Workspaces, packed buffers and tensor maps, after the layer's arguments.
  std::vector<Launch> prepare;
  std::vector<Launch> launches;
};

/// Sees the layer's constants and arguments, with the outputs widened to f32.
struct Reference {
  std::string source;
  std::vector<Argument> scratch;
  std::vector<Launch> launches;
};

struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// What one buffer holds in an `ExactInputs`.
struct ExactValues {
  std::string buffer;
  double low, high;
  double density = 1;
  bool balanced = false;
  std::int64_t diagonals = 0;
};

struct ExactInputs {
  std::string name;
  std::vector<ExactValues> buffers;
  double atol = 0;
};

/// What all families of one problem have in common.
struct Layer {
  std::string dynamic;
  std::int64_t dynamic_size;
  std::int64_t max_length = 0;  ///< If not 0, its constant `length` is a second dynamic size, up to this.
  Table constants;
  std::vector<Argument> args;
  Reference reference;
  Tolerance tolerance;
  std::optional<Tolerance> exact_tolerance;  ///< Without it, the check on 0 and ±1 allows no error.
  bool has_exact_check = true;               ///< False if the layer may not be defined on 0 and ±1.
  std::vector<ExactInputs> exact_inputs;
  std::int64_t sum_length;
  std::string flops;
  std::string bytes;
  std::string precision;
  std::vector<Family> families;
};

template <class Item>
void append(std::vector<Item>& list, const std::vector<Item>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

template <class Item>
Param param(std::string name, const std::vector<Item>& values) {
  return {std::move(name), {values.begin(), values.end()}};
}

template <class Held = std::int64_t>
Held value_of(const Table& table, const std::string& name) {
  return std::get<Held>(std::ranges::find(table, name, &Table::value_type::first)->second);
}

/// Describes `problem` with each family in turn. One that does not fit it returns nothing.
template <class Problem, class... Describers>
std::vector<Family> fitting_families(const Problem& problem, Describers... describers) {
  std::vector<Family> families;
  for (const auto& family : {std::optional<Family>(describers(problem))...}) {
    if (family) families.push_back(*family);
  }
  return families;
}

}  // namespace tilesmith::plugin
