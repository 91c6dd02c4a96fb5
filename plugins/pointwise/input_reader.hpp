#pragma once

#include "plugins/pointwise/problem.hpp"

namespace tilesmith::plugin::pointwise {

/// What one table of `inputs` is read against.
struct InputContext {
  DType dtype;
  Sizes shape;
  std::vector<std::string> names;           ///< Of all inputs.
  std::optional<std::size_t> joined_along;  ///< If the input is a part of the concat.
};

Input read_input(const Json& table, const InputContext& context);

/// A shape of 1 to 8 axes that a GPU might hold.
Sizes read_shape(const KeyReader& keys);

}  // namespace tilesmith::plugin::pointwise
