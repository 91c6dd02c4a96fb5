#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/json.hpp"

namespace tilesmith::importing {

class Model;

inline constexpr std::int64_t kLargestBatch = 1 << 19;

struct ImportOptions {
  std::filesystem::path model, out;
  std::filesystem::path module;               ///< The one that reads ONNX.
  const Model* opened = nullptr;              ///< If it is set, `model` only names it in messages.
  std::vector<std::int64_t> batches;          ///< The model's own if there are none, or else 1.
  std::map<std::string, std::int64_t> sizes;  ///< Of symbolic dimensions.
  std::string dtype, layout;                  ///< Empty to follow the model.
  std::optional<std::string> total_budget;
  bool fuses_pools = true, fuses_mlps = true, fuses_blocks = true;
  bool keeps_linears_exact = false;  ///< With tf32, only the convolutions use it.
  bool writes_weights = false;
  bool replace = false;
  std::vector<std::int64_t> lengths;  ///< The tokens of a call, to tune for.
  std::int64_t max_length = 0;        ///< If not 0, any length up to this is served.
  std::int64_t cache = 0;             ///< If not 0, the tokens that a cache of keys and values holds.

  bool counts_tokens() const { return !lengths.empty() || max_length > 0 || cache > 0; }
};

/// Writes the config for a model's layers. Gives what became of each node, as docs/importing.md describes.
Json import_model(const ImportOptions& options);

}  // namespace tilesmith::importing
