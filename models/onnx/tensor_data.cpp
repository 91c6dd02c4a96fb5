#include "models/onnx/tensor_data.hpp"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "core/base/error.hpp"
#include "core/measure/verify/elements.hpp"

namespace tilesmith::importing {
namespace {

using onnx::TensorProto;

const std::map<int, inspector::Type>& plain_types() {
  using enum inspector::Type;
  static const std::map<int, inspector::Type> types{
      {TensorProto::FLOAT, f32},     {TensorProto::DOUBLE, f64}, {TensorProto::FLOAT16, f16},
      {TensorProto::BFLOAT16, bf16}, {TensorProto::INT64, i64},  {TensorProto::INT32, i32},
      {TensorProto::BOOL, boolean}};
  return types;
}

Element decode_element(inspector::Type type, std::uint64_t bits) {
  if (inspector::is_floating(type)) return inspector::decode(type, bits);
  // A double cannot hold every 64-bit integer.
  return type == inspector::Type::i32 ? static_cast<std::int32_t>(bits) : static_cast<std::int64_t>(bits);
}

std::string external_bytes(const TensorProto& tensor, const std::filesystem::path& folder, std::size_t size) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const auto location = std::filesystem::path(entries["location"]).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..")
    throw InputError(
        fmt::format("the weights '{}' are said to be outside the model's folder", tensor.name()));
  const std::filesystem::path file = folder / location;
  const std::uintmax_t offset = std::strtoull(entries["offset"].c_str(), nullptr, 10);
  std::error_code error;
  const std::uintmax_t file_size = std::filesystem::file_size(file, error);
  std::ifstream stream(file, std::ios::binary);
  if (error || !stream || offset > file_size || size > file_size - offset) {
    throw InputError(fmt::format("the weights '{}' are in {}, which is {}; keep it beside the model, whole",
                                 tensor.name(), file.string(), error || !stream ? "missing" : "cut short"));
  }
  std::string bytes(size, '\0');
  stream.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace

bool is_integer_type(int type) {
  return type == TensorProto::INT64 || type == TensorProto::INT32 || type == TensorProto::BOOL;
}

bool is_plain_type(int type) {
  return plain_types().contains(type);
}

bool is_quantized_type(int type) {
  return !is_plain_type(type) && type != TensorProto::UNDEFINED && type != TensorProto::UINT32 &&
         type != TensorProto::UINT64;
}

std::string dtype_name(int type) {
  static const std::map<int, std::string> names{
      {TensorProto::FLOAT, "f32"}, {TensorProto::FLOAT16, "f16"}, {TensorProto::BFLOAT16, "bf16"}};
  return names.contains(type) ? names.at(type) : "";
}

std::string other_type_name(int type) {
  static const std::map<int, std::string> names{{TensorProto::BOOL, "bool"},
                                                {TensorProto::UINT8, "u8"},
                                                {TensorProto::INT8, "i8"},
                                                {TensorProto::INT32, "i32"},
                                                {TensorProto::INT64, "i64"}};
  return names.contains(type) ? names.at(type) : "";
}

template <class Number>
std::vector<Number> elements_of(const TensorProto& tensor, const std::filesystem::path& folder) {
  const inspector::Type type =
      tensor.data_type() == TensorProto::UINT8 ? inspector::Type::u8 : plain_types().at(tensor.data_type());
  const std::size_t width = inspector::bytes_of(type);
  const auto count = static_cast<std::size_t>(count_of({tensor.dims().begin(), tensor.dims().end()}));
  std::vector<Number> values(tensor.float_data().begin(), tensor.float_data().end());
  values.insert(values.end(), tensor.double_data().begin(), tensor.double_data().end());
  values.insert(values.end(), tensor.int64_data().begin(), tensor.int64_data().end());
  for (const std::int32_t bits : tensor.int32_data())
    values.push_back(static_cast<Number>(decode_element(type, bits)));

  const bool is_external = tensor.data_location() == TensorProto::EXTERNAL && count < std::size_t{1} << 40U;
  const std::string external = is_external ? external_bytes(tensor, folder, count * width) : "";
  const std::string& raw = is_external ? external : tensor.raw_data();
  if (std::is_same_v<Number, float> && type == inspector::Type::f32 && values.empty() &&
      raw.size() == count * width && !raw.empty()) {
    values.resize(count);
    std::memcpy(values.data(), raw.data(), raw.size());
    return values;
  }
  for (std::size_t at = 0; at + width <= raw.size(); at += width) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &raw[at], width);
    values.push_back(static_cast<Number>(decode_element(type, bits)));
  }
  if (values.size() != count)
    throw InputError(fmt::format("the tensor '{}' has {} values, but its shape needs {}", tensor.name(),
                                 values.size(), count));
  return values;
}

template std::vector<float> elements_of(const TensorProto&, const std::filesystem::path&);
template std::vector<double> elements_of(const TensorProto&, const std::filesystem::path&);
template Elements elements_of(const TensorProto&, const std::filesystem::path&);

}  // namespace tilesmith::importing
