#include "core/config/network_weights.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/base/safetensors_writer.hpp"
#include "core/base/text.hpp"

namespace tilesmith {
namespace {

using tilesmith_export::tensor_text;
using tilesmith_export::without_ones;

/// The same sides in another order are another layout, and not a reshape.
bool is_transposed(const Buffer& a, const Buffer& b) {
  const std::vector<std::int64_t> ours = without_ones(a.shape), theirs = without_ones(b.shape);
  return ours != theirs && std::ranges::is_permutation(ours, theirs);
}

}  // namespace

NetworkWeights::NetworkWeights(const std::optional<Field>& path, const std::filesystem::path& folder) {
  if (!path) return;
  const std::filesystem::path file = folder / path->as_string();
  try {
    file_.emplace(file.string());
  } catch (const tilesmith_export::BadWeights& error) {
    path->fail(printable(shorten(error.what(), 1000)));
  }
  source_ = {std::filesystem::absolute(file).string(), path->blame([&] { return file_digest(file); })};
}

NetworkStep::Places NetworkWeights::bind(const Field& table, const NetworkStep& step,
                                         const std::vector<Buffer>& buffers) {
  const std::optional<Field> given = table.find("weights");
  const bool names_each = given && given->is_table();
  if (given && buffers.empty() && !(names_each && given->members().empty()))
    given->fail(fmt::format("'{}' has no weights; remove this key", step.layer));
  if (names_each) given->allow_only(transformed(buffers, &Buffer::name));
  NetworkStep::Places places;
  for (const Buffer& buffer : buffers) {
    const Field field = names_each ? given->at(buffer.name) : given.value_or(table);
    const std::string name =
        names_each ? field.as_string() : (given ? given->as_string() : step.name) + "." + buffer.name;
    places[buffer.name] = field.blame([&] { return place_of(name, step.layer, buffer); });
  }
  return places;
}

std::size_t NetworkWeights::place_of(const std::string& name, const std::string& layer,
                                     const Buffer& buffer) {
  const std::size_t place = index_in(stored_, name, &Buffer::name);
  Buffer stored = place < stored_.size() ? stored_[place] : buffer;
  std::string type = safetensors_type(stored.type);
  if (file_) {
    const auto found = file_->tensors().find(name);
    if (found == file_->tensors().end()) {
      const auto names = transformed(file_->tensors(), [](const auto& tensor) { return tensor.first; });
      throw InputError(fmt::format("{} has no tensor '{}'; {}", source_->path, name,
                                   printable(shorten(suggestion(name, names), 400))));
    }
    type = found->second.type;
    stored.shape = found->second.shape;
  } else if (place == stored_.size() && !may_invent_) {
    throw InputError(fmt::format(
        "no unfused step reads '{}', so it cannot be random; give the network a `weights` file", name));
  }
  if (type != safetensors_type(buffer.type) || stored.count() != buffer.count() ||
      is_transposed(stored, buffer)) {
    throw InputError(
        fmt::format("'{}' is {}, but '{}' takes {} as its '{}'; store it in that type and layout", name,
                    printable(tensor_text(type, stored.shape)), layer,
                    tensor_text(safetensors_type(buffer.type), buffer.shape), buffer.name));
  }
  stored.name = name;
  if (place == stored_.size()) stored_.push_back(std::move(stored));
  return place;
}

void NetworkWeights::give_to(NetworkProblem& network) && {
  if (file_) {
    for (const auto& [name, tensor] : file_->tensors()) {
      if (!contains(stored_, name, &Buffer::name)) network.unused.push_back(name);
    }
  }
  network.weights = std::move(stored_);
  network.file = std::move(source_);
}

}  // namespace tilesmith
