#pragma once

#include <onnx/onnx_pb.h>

#include "core/import/model.hpp"

namespace tilesmith::importing {

/// The elements of a tensor of any plain type. External ones are in a file below `folder`. Throws an
/// InputError if they are missing or too few.
std::vector<double> elements_of(const onnx::TensorProto& tensor, const std::filesystem::path& folder);

bool is_integer_type(int type);

}  // namespace tilesmith::importing
