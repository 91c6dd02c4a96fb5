#pragma once

#include "core/base/json.hpp"
#include "models/model.hpp"

namespace tilesmith::python {

/// A part of a PyTorch graph, as tilesmith/backend/listing.py lists it: nodes with ONNX's names, and the type
/// and shape of every tensor. A constant's values stay in Python's memory.
class ListedModel : public importing::Model {
 public:
  /// `listing` must outlive the model.
  explicit ListedModel(const Json& listing) : listing_(listing) {}

  std::vector<std::filesystem::path> files() const override { return {}; }
  std::map<std::string, std::vector<importing::Side>> input_sides() const override;
  importing::Graph graph(const std::map<std::string, std::int64_t>& sizes, bool folds_tables) const override;
  std::vector<float> values(const std::string& tensor) const override;

 private:
  const Json& listing_;
};

}  // namespace tilesmith::python
