#include "models/layer_list.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/base/lists.hpp"

namespace tilesmith::importing {

const char* dynamic_key(const std::string& plugin) {
  return plugin == "gemm" ? "m" : plugin == "norm" ? "rows" : "batch";
}

std::string unused_name(const std::string& wish, std::set<std::string>& used) {
  std::string name = wish;
  for (int number = 2; !used.insert(name).second; ++number) name = wish + "-" + std::to_string(number);
  return name;
}

std::string site_name(const Node& node, std::set<std::string>& used) {
  std::string path = node.name, name;
  if (path.ends_with("/" + node.op)) path.resize(path.size() - node.op.size());
  for (const unsigned char letter : path) {
    const bool stays = std::isalnum(letter) != 0 || letter == '_' || letter == '-';
    if (stays || (!name.empty() && name.back() != '.')) name += stays ? static_cast<char>(letter) : '.';
  }
  name.erase(0, name.size() - std::min<std::size_t>(name.size(), 100));
  name.erase(0, name.find_first_not_of(".-"));
  name.erase(name.find_last_not_of('.') + 1);
  return unused_name(name.empty() ? node.op : name, used);
}

std::string LayerList::add(const std::string& name, const std::string& plugin, Json keys, const Json& files) {
  const char* dynamic = dynamic_key(plugin);
  const Json size = std::exchange(keys[dynamic], Json::array());
  const auto [place, is_new] = by_keys_.try_emplace(plugin + nlohmann::json(keys).dump(), tables_.size());
  if (is_new) {
    tables_.push_back({{"name", unused_name(name, names_)}, {"plugin", plugin}});
    tables_.back().update(keys);
    sites_.emplace_back();
  }
  sites_[place->second][size].insert(name);
  if (!files.empty()) {
    Json& all = tables_[place->second]["files"];
    if (!contains(all, files)) all.push_back(files);
  }
  Json& sizes = tables_[place->second][dynamic];
  const auto at = std::lower_bound(sizes.begin(), sizes.end(), size);
  if (at == sizes.end() || *at != size) sizes.insert(at, size);
  return tables_[place->second]["name"];
}

Json LayerList::tables() const {
  Json tables = tables_;
  for (std::size_t place = 0; place < tables_.size(); ++place) {
    Json& table = tables[place];
    std::size_t occurrences = 1;
    for (const auto& [size, sites] : sites_[place]) occurrences = std::max(occurrences, sites.size());
    if (occurrences > 1) table["occurrences"] = occurrences;
    Json& sizes = table[dynamic_key(table["plugin"])];
    if (sizes.size() == 1) sizes = Json(sizes[0]);
    if (table.contains("files") && table["files"].size() == 1) table["files"] = Json(table["files"][0]);
  }
  return tables;
}

}  // namespace tilesmith::importing
