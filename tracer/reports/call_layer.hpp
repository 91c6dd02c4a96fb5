#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <vector>

#include "core/base/json.hpp"

namespace tilesmith::trace {

/// The built-in layer that computes what a library call did.
struct CallLayer {
  Json keys;                ///< Of its `[[layer]]`, but for its name.
  const char* dynamic_key;  ///< Which of them is its dynamic size.
  /// How the program's buffers differ from the layer's, so that an export cannot simply take the call's
  /// place.
  std::vector<std::string> differences;
};

/// Says why no layer computes a matrix product or a convolution.
struct NoLayer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// `arguments` are those of a row of `library_table`. Nothing for a call that is neither of those operations.
std::optional<CallLayer> layer_of_call(const Json& arguments);

}  // namespace tilesmith::trace
