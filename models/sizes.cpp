#include "models/sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace tilesmith::importing {
namespace {

/// Sorts the symbolic sides that neither are the batch nor have a --dim by the tokens that they count.
void name_token_sides(const Model& model, const ImportOptions& options, InputSizes& sizes) {
  for (const auto& [input, sides] : model.input_sides()) {
    for (std::size_t axis = 1; axis < sides.size(); ++axis) {
      const auto& [size, name] = sides[axis];
      if (size || options.sizes.contains(name) || sizes.batch_names.contains(name)) continue;
      const bool is_of_mask = input.find("mask") != std::string::npos;
      const bool is_past = !is_of_mask && sides.size() == 4 && axis == 2;
      const bool is_total = is_of_mask && axis + 1 == sides.size();
      (sizes.cache > 0 && is_past    ? sizes.past_names
       : sizes.cache > 0 && is_total ? sizes.total_names
                                     : sizes.length_names)
          .insert(name);
    }
  }
  if (sizes.cache > 0 && sizes.past_names.empty())
    throw InputError(
        "--cache: no input is of the shape [batch, heads, tokens, head_size] with a symbolic number of "
        "tokens; export the model with its past keys and values");
  if (sizes.length_names.empty() && sizes.largest_length() > 1)
    throw InputError(
        "--length: the inputs have no symbolic dimension for it; export the model with a dynamic length, and "
        "give that no --dim");
  for (const std::string& name : sizes.total_names) {
    if (sizes.length_names.contains(name) || sizes.past_names.contains(name))
      throw InputError(
          fmt::format("--cache: the mask counts the earlier and the new tokens, but its dimension '{}' is "
                      "also that of another input; export it under a name of its own",
                      name));
  }
}

void choose_lengths(const Model& model, const ImportOptions& options, InputSizes& sizes) {
  std::set<std::int64_t> lengths(options.lengths.begin(), options.lengths.end());
  const auto require_within = [](const char* flag, std::int64_t tokens, std::int64_t least) {
    constexpr std::int64_t kMostTokens = 1 << 24;
    if (tokens < least || tokens > kMostTokens)
      throw InputError(fmt::format("{}: expected 1 to {} tokens, not {}", flag, kMostTokens, tokens));
  };
  for (const std::int64_t length : lengths) require_within("--length", length, 1);
  require_within("--max-length", options.max_length, 0);
  require_within("--cache", options.cache, 0);
  if (lengths.empty()) lengths = {options.cache > 0 ? 1 : std::min<std::int64_t>(options.max_length, 128)};
  sizes.lengths = {lengths.begin(), lengths.end()};
  sizes.max_length = options.max_length > 0 || lengths.size() == 1
                         ? options.max_length
                         : std::max(*lengths.rbegin(), kShortLength + 1);
  sizes.cache = options.cache;
  if (sizes.max_length > 0 && sizes.max_length < std::max(*lengths.rbegin(), kShortLength + 1))
    throw InputError(
        fmt::format("--max-length must be at least {}", std::max(*lengths.rbegin(), kShortLength + 1)));
  if (sizes.cache > 0 && sizes.cache < sizes.largest_length() + 2)
    throw InputError(fmt::format("--cache must hold at least two tokens more than a call, which may have {}",
                                 sizes.largest_length()));
  name_token_sides(model, options, sizes);
  sizes = sizes.with_length(sizes.largest_length());
}

}  // namespace

InputSizes InputSizes::with_length(std::int64_t length, std::int64_t spare) const {
  InputSizes moved = *this;
  for (const std::string& name : length_names) moved.others[name] = length;
  for (const std::string& name : past_names) moved.others[name] = cache - spare - length;
  for (const std::string& name : total_names) moved.others[name] = cache - spare;
  return moved;
}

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
  InputSizes chosen{.batch_names = batch_names, .others = options.sizes};
  if (options.counts_tokens()) choose_lengths(model, options, chosen);
  if (chosen.length_names.size() > 1)
    notes.push_back(fmt::format("'{}' are all taken to be the length; fix one with --dim NAME=SIZE",
                                fmt::join(chosen.length_names, "' and '")));
  for (const auto& [name, size] : usual) {
    names.push_back(name);
    if (!batch_names.contains(name) && chosen.others.try_emplace(name, size).second)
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
  chosen.batches = {batches.begin(), batches.end()};
  chosen.own_batch = own;
  return chosen;
}

}  // namespace tilesmith::importing
