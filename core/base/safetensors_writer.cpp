#include "core/base/safetensors_writer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"

namespace tilesmith {

std::string safetensors_type(DataType type) {
  if (type == DataType::e4m3) return "F8_E4M3";
  std::string name = name_of(type);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

void write_safetensors(std::ostream& out, const std::vector<NamedTensor>& tensors) {
  // With the widest types first, each tensor is aligned for readers that map the file.
  auto order = transformed(tensors, [](const NamedTensor& tensor) { return &tensor; });
  std::stable_sort(order.begin(), order.end(), [](const NamedTensor* a, const NamedTensor* b) {
    return size_of(a->type) > size_of(b->type);
  });
  Json header = Json::object();
  std::size_t end = 0;
  for (const NamedTensor* tensor : order) {
    std::int64_t bytes = size_of(tensor->type);
    for (const std::int64_t side : tensor->shape) bytes *= side;
    if (bytes != std::ssize(tensor->bytes))
      throw Error("the shape of the tensor '" + tensor->name + "' does not fit its bytes");
    if (header.contains(tensor->name) || tensor->name == "__metadata__")
      throw Error("the name of the tensor '" + tensor->name + "' is taken");
    header[tensor->name] = {{"dtype", safetensors_type(tensor->type)},
                            {"shape", tensor->shape},
                            {"data_offsets", {end, end + tensor->bytes.size()}}};
    end += tensor->bytes.size();
  }
  std::string text = json_text(header);
  text.append(-text.size() % sizeof(std::uint64_t), ' ');
  const std::uint64_t length = text.size();
  out.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  for (const NamedTensor* tensor : order) out << tensor->bytes;
}

}  // namespace tilesmith
