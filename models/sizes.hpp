#pragma once

#include "models/import.hpp"
#include "models/model.hpp"

namespace tilesmith::importing {

/// The sizes at which a model's shapes are inferred.
struct InputSizes {
  Shape batches;                               ///< Those to tune for, in rising order.
  std::int64_t own_batch = 1;                  ///< Of a model whose batch is fixed.
  std::set<std::string> batch_names;           ///< The symbolic sides that are the batch.
  std::map<std::string, std::int64_t> others;  ///< Of the other symbolic sides.

  // Only if the options count tokens. `others` then has these sides at the largest length.
  Shape lengths;                ///< Those to tune for, in rising order.
  std::int64_t max_length = 0;  ///< 0 if there is only that one length.
  std::int64_t cache = 0;
  /// The sides that count the new tokens, the earlier ones, and both.
  std::set<std::string> length_names, past_names, total_names;

  /// With so many new tokens. The earlier ones fill the rest of the cache, but for `spare` places.
  InputSizes with_length(std::int64_t length, std::int64_t spare = 0) const;
  std::int64_t largest_length() const { return lengths.empty() ? 0 : std::max(max_length, lengths.back()); }
  bool is_fixed() const { return batch_names.empty(); }
  /// Of every symbolic side.
  std::map<std::string, std::int64_t> at(std::int64_t batch) const;
};

/// A free length is checked against the model at this one, and so must reach further.
inline constexpr std::int64_t kShortLength = 7;

/// The first side of each input is the batch. What has to be assumed goes to `notes`.
InputSizes choose_sizes(const Model& model, const ImportOptions& options, std::vector<std::string>& notes);

}  // namespace tilesmith::importing
