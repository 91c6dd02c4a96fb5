#pragma once

#include "models/site.hpp"

namespace tilesmith::importing {

/// The config's layers. Sites that differ at most in their dynamic size share one.
class LayerList {
 public:
  /// Gives the name of the layer. `name` and `keys` are the site's, with its dtype. `files` are its weights,
  /// which the layer is verified with.
  std::string add(const std::string& name, const std::string& plugin, Json keys, const Json& files);

  Json tables() const;

 private:
  std::vector<Json> tables_;
  std::map<std::string, std::size_t> by_keys_;
  std::vector<std::map<Json, std::set<std::string>>> sites_;  ///< Of each table, by their size.
  std::set<std::string> names_;
};

/// `wish`, or else "WISH-2" and so on. It is added to `used`.
std::string unused_name(const std::string& wish, std::set<std::string>& used);

/// The key of a built-in plugin's dynamic size.
const char* dynamic_key(const std::string& plugin);

/// "encoder.layer.0.query" for "/encoder/layer.0/query/MatMul". It is safe as a file's name, and new in
/// `used`.
std::string site_name(const Node& node, std::set<std::string>& used);

}  // namespace tilesmith::importing
