#pragma once

#include <optional>

#include "plugins/common/formula/expression.hpp"
#include "plugins/common/spaces/operator.hpp"
#include "plugins/pointwise/forms.cuh"

namespace tilesmith::plugin::pointwise {

using forms::Coordinates;
using forms::Form;
using forms::Rounding;

struct ElementType {
  std::string name, in_cuda;
  std::int64_t bytes;
  double least = 0, most = 0;  ///< Of an integer.

  bool is_integer() const { return most != 0; }
};

/// How an input runs along one axis of y.
struct Side {
  std::int64_t length;  ///< What it covers of y: all, unless the axis is that of a concat.
  std::int64_t extent, stride;
  Form form = Form::plain;
  std::int64_t before = 0;                      ///< Padding.
  std::int64_t numerator = 1, denominator = 1;  ///< A resize's scale.
};

struct Input {
  std::string name;
  ElementType type;
  Sizes shape;
  bool weights;
  std::int64_t offset = 0;
  std::vector<Side> sides;
  float fill = 0;
  Coordinates coordinates = {};
  Rounding rounding = {};
  std::optional<std::size_t> indices;  ///< The input that a gather takes them from.
  std::optional<formula::Bounds> range;
  bool is_per_token = false;     ///< Its first axis is the length. `shape` has the largest.
  bool counts_from_end = false;  ///< Its `offset` moves with the end of the item.

  /// For one token, if it has those. Otherwise 0.
  std::int64_t token_stride() const { return is_per_token ? item_stride() / shape.front() : 0; }
  /// The distance between the items of a batch, at the largest length.
  std::int64_t item_stride() const;
  std::int64_t sides_of_form(Form form) const { return std::ranges::count(sides, form, &Side::form); }
};

/// Everything but the expression.
struct Layout {
  Sizes shape;  ///< Of one item of y.
  std::vector<Input> inputs;
  std::optional<std::size_t> concat_axis;
  /// For each variable that the expression uses, its input, or the parts of the concat. The length has none.
  std::vector<std::vector<std::size_t>> variables;
  bool is_per_token = false;  ///< The first axis of y is the length. `shape` has the largest.
};

/// Buffers, in order: the inputs, y.
struct Problem : Operator {
  std::int64_t batch;
  Layout given;
  Layout merged;  ///< The same with as few axes as can be. The kernels use this one.
  formula::Expression expression;
  std::optional<ElementType> integers;      ///< The type of y, if that is not `dtype`.
  std::int64_t length = 1, max_length = 0;  ///< Without a limit, it has no length.
  bool averages = false;                    ///< y is the mean over the length, and so lacks that axis.

  /// The elements of one item of y, at the tuned length.
  std::int64_t item() const;
  /// The same for a call, as an expression.
  std::string item_text() const;
};

std::int64_t volume(const Sizes& shape);

Problem parse_problem(const Json& keys, const tilesmith_device& device);

}  // namespace tilesmith::plugin::pointwise
