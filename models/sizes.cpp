#include "models/sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace tilesmith::importing {

std::map<std::string, std::int64_t> InputSizes::at(std::int64_t batch) const {
  std::map<std::string, std::int64_t> sizes = others;
  for (const std::string& name : batch_names) sizes[name] = batch;
  return sizes;
}

InputSizes choose_sizes(const Model& model, const ImportOptions& options, std::vector<std::string>& notes) {
  std::set<std::string> batch_names;
  std::set<std::int64_t> fixed_batches;
  std::string batch_by_dim;
  std::map<std::string, std::int64_t> usual;
  for (const auto& [input, sides] : model.input_sides()) {
    for (std::size_t axis = 0; axis < sides.size(); ++axis) {
      const auto& [size, name] = sides[axis];
      if (!size) usual.try_emplace(name, sides.size() == 4 && axis >= 2 ? 224 : 128);
      if (axis == 0 && !size && !options.sizes.contains(name)) batch_names.insert(name);
      if (axis == 0 && !size && options.sizes.contains(name)) batch_by_dim = name;
      if (axis == 0 && size && sides.size() > 1) fixed_batches.insert(*size);
    }
  }
  std::vector<std::string> names;
  std::map<std::string, std::int64_t> sizes = options.sizes;
  for (const auto& [name, size] : usual) {
    names.push_back(name);
    if (!batch_names.contains(name) && sizes.try_emplace(name, size).second)
      notes.push_back(fmt::format("'{0}' is taken to be {1}; set it with --dim {0}=SIZE", name, size));
  }
  for (const auto& [name, size] : options.sizes) {
    if (!usual.contains(name))
      throw InputError(
          fmt::format("--dim: no input has a dimension '{}'; {}", name, suggestion(name, names)));
  }

  const bool is_fixed = batch_names.empty();
  if (is_fixed && !options.batches.empty() && !batch_by_dim.empty()) {
    throw InputError(fmt::format(
        "--batch and --dim {} both set the first dimension of the inputs; give only one", batch_by_dim));
  }
  if (is_fixed && !options.batches.empty() && fixed_batches.size() > 1) {
    throw InputError(fmt::format(
        "--batch: the first dimensions of the inputs are fixed at {}, so it is not clear which is "
        "the batch; leave the flag out, or export the model with a dynamic batch",
        fmt::join(fixed_batches, " and ")));
  }
  const std::int64_t own =
      is_fixed && fixed_batches.size() == 1 ? std::max<std::int64_t>(*fixed_batches.begin(), 1) : 1;
  const std::set<std::int64_t> batches =
      options.batches.empty() ? std::set{own} : std::set(options.batches.begin(), options.batches.end());
  return {{batches.begin(), batches.end()}, own, batch_names, sizes};
}

}  // namespace tilesmith::importing
