#pragma once

#include "plugins/pointwise/problem.hpp"

namespace tilesmith::plugin::pointwise {

/// What one table of `inputs` is read against.
struct InputContext {
  DType dtype;
  Sizes shape;
  std::vector<std::string> names;           ///< Of all inputs.
  bool is_per_token;                        ///< The first axis of y is the length.
  std::int64_t length;                      ///< 0 if the layer has none.
  std::optional<std::size_t> joined_along;  ///< If the input is a part of the concat.
};

Input read_input(const Json& table, const InputContext& context);

/// A shape of 1 to 8 axes that a GPU might hold.
/// If the list under `key` begins with "length", and the layer has one, puts its value there and gives true.
bool put_length(Json& table, const char* key, std::int64_t length);

Sizes read_shape(const KeyReader& keys);

}  // namespace tilesmith::plugin::pointwise
