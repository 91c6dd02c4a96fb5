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

  bool is_fixed() const { return batch_names.empty(); }
  /// Of every symbolic side.
  std::map<std::string, std::int64_t> at(std::int64_t batch) const;
};

/// The first side of each input is the batch. What has to be assumed goes to `notes`.
InputSizes choose_sizes(const Model& model, const ImportOptions& options, std::vector<std::string>& notes);

}  // namespace tilesmith::importing
