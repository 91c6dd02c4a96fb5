#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "core/base/data_type.hpp"

// The reader is core/runtime/safetensors.hpp, since every export needs it.

namespace tilesmith {

struct NamedTensor {
  std::string name;
  DataType type = DataType::f32;
  std::vector<std::int64_t> shape;
  std::string bytes;  ///< Dense, and little-endian.
};

/// The format's spelling, such as "F16".
std::string safetensors_type(DataType type);

/// Throws an Error if two tensors have one name, or if a shape does not fit its bytes.
void write_safetensors(std::ostream& out, const std::vector<NamedTensor>& tensors);

}  // namespace tilesmith
