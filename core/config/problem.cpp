#include "core/config/problem.hpp"

#include <fmt/format.h>

#include "core/base/serialize.hpp"
#include "core/config/arena.hpp"

namespace tilesmith {

TILESMITH_JSON_FIELDS(PipelineProblem, name, layers, problems, items, pinned, shuffles, chunks, item_bytes)

double Problem::device_bytes(const Assignment& reference_values) const {
  if (pipeline) return static_cast<double>(pipeline->items) * static_cast<double>(pipeline->item_bytes);
  if (network) {
    // The tensors at their widest, and the weights of a few finalists, each also packed.
    constexpr double kTensorCopies = 4, kWeightCopies = 12;
    double bytes = 0;
    for (const Buffer& stored : network->weights)
      bytes += kWeightCopies * static_cast<double>(stored.bytes());
    const std::vector<std::size_t> order = network->running_order({});
    auto item_bytes =
        static_cast<double>(plan_arena(*network, order).bytes +
                            plan_arena(*network, order, /*per_token=*/true).bytes * network->length);
    for (const Buffer& port : network->ports()) item_bytes += static_cast<double>(port.bytes());
    return bytes + kTensorCopies * item_bytes * static_cast<double>(network->batch);
  }
  const Description& family = families.front();
  return family.workload(reference_values, family.size, CacheMode::warm).device_bytes();
}

std::string Problem::contents_key() const {
  std::string all;
  for (const Description& family : families) {
    all += "\n" + family.definition + family.kernel.sources->digest + family.reference.sources->digest;
    for (const ArrayFiles* files : {&family.inputs, &family.expected}) {
      for (const auto& [buffer, file] : *files) all += file.digest;
    }
  }
  if (network && network->file) all += network->file->digest;
  return all + further_files_key() + (pipeline ? json_text(pipeline->problems) : "");
}

std::string layer_name(const std::string& problem, const Description& family) {
  std::string name = problem + "/";
  const auto remove = [&name](const std::string& key, std::int64_t size) {
    const std::string part = fmt::format("/{}={}/", key, size);
    if (const std::size_t start = name.rfind(part); start != std::string::npos)
      name.erase(start, part.size() - 1);
  };
  remove(family.dynamic.value_or(""), family.size);
  if (family.length) remove(family.length->name, family.length->tuned);
  name.pop_back();
  return name;
}

}  // namespace tilesmith
