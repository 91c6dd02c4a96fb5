#pragma once

#include <onnx/onnx_pb.h>

#include "models/model.hpp"

namespace tilesmith::importing {

/// It holds each element of a plain type exactly, also a 64-bit integer.
using Element = long double;
using Elements = std::vector<Element>;

/// The elements of a tensor of a plain type, as floats, doubles or Elements. External ones are in a file
/// below `folder`. Throws an InputError if they are missing or too few.
template <class Number>
std::vector<Number> elements_of(const onnx::TensorProto& tensor, const std::filesystem::path& folder);

/// Whether it is a float of 16 bits or more, or `is_integer_type`.
bool is_plain_type(int type);
/// Whether it is int64, int32 or bool, the types that shapes are computed in.
bool is_integer_type(int type);
/// Whether it is one of the narrow types that quantized weights are stored in.
bool is_quantized_type(int type);
/// As `Tensor::dtype`.
std::string dtype_name(int type);
/// As `Tensor::other_type`.
std::string other_type_name(int type);

}  // namespace tilesmith::importing
