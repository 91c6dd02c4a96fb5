#include "core/config/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/layer.hpp"
#include "core/config/pipeline.hpp"
#include "core/gpu/counters/metrics.hpp"
#include "core/kernel/argument_reader.hpp"
#include "core/kernel/plan.hpp"
#include "core/kernel/reader.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

/// Matches what `fold_spelling` makes equal to `word`. JSON Schema has no flag for letter case.
std::string any_spelling(const std::string& word) {
  std::string pattern;
  for (const char c : fold_spelling(word)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 || byte >= 0xC0) pattern += "[-_ ]*";
    if (std::isalpha(byte) != 0) {
      pattern += {'[', c, static_cast<char>(std::toupper(byte)), ']'};
    } else {
      if (std::string_view(R"(^$\.*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
      pattern += c;
    }
  }
  return pattern;
}

/// Editors offer the listed spellings, and accept the others.
Json choice(const std::vector<std::string>& choices, const Field::Aliases& aliases = {}) {
  std::vector<std::string> patterns = transformed(choices, any_spelling);
  for (const auto& [alias, meant] : aliases) {
    if (contains(choices, meant)) patterns.push_back(any_spelling(alias));
  }
  const Json spelt{{"type", "string"}, {"pattern", fmt::format("^({})[-_ ]*$", fmt::join(patterns, "|"))}};
  return {{"anyOf", {Json{{"enum", choices}}, spelt}}};
}

Json list_of(const Json& item) {
  return {{"type", "array"}, {"items", item}, {"minItems", 1}};
}

/// A table that takes no keys but the `properties` of `definition`.
Json closed_table(const Json& definition) {
  Json table{{"type", "object"}, {"additionalProperties", false}};
  table.update(definition);
  return table;
}

/// One value of a key of a plugin's manifest.
Json key_value(const Field& key) {
  const std::string type = key.at("type").as_string();
  if (type == "choice") return choice(choices_of(key), aliases_of(key));
  Json value = Json::object();
  if (type == "integer" || type == "number" || type == "boolean" || type == "string") value["type"] = type;
  if (const auto min = key.find("min"); min && type == "integer") value["minimum"] = min->json();
  if (const auto max = key.find("max"); max && type == "integer") value["maximum"] = max->json();
  return value;
}

/// What holds for a layer that names `plugin`.
Json layer_rule(const CatalogEntry& plugin) {
  Json keys = Json::object(), swept = Json::object(), required = Json::array();
  for (const std::string& name : keys_of("layer")) keys[name] = Json::object();
  for (const Field& key : plugin.keys) {
    const std::string name = key.at("name").as_string();
    const Json value = key_value(key);
    swept[name] = list_of(value);
    keys[name] = key.bool_or("dynamic", false) ? Json{{"anyOf", {value, swept[name]}}} : value;
    keys[name]["description"] = key.string_or("help", "");
    const auto fallback = key.find("default");
    if (!fallback) required.push_back(name);
    if (fallback && !fallback->json().is_null()) keys[name]["default"] = fallback->json();
  }
  keys["sweep"] = {{"properties", swept}, {"additionalProperties", false}};
  // A sweep may give any of the required keys.
  const Json layer{{"properties", keys},
                   {"additionalProperties", false},
                   {"if", {{"required", {"sweep"}}}},
                   {"else", {{"required", required}}}};
  return {{"if", {{"properties", {{"plugin", choice({plugin.name})}}}, {"required", {"plugin"}}}},
          {"then", layer}};
}

}  // namespace

Json config_schema(const Catalog& catalog, const std::vector<std::string>& strategies) {
  Json schema = base_schema();
  Json& definitions = schema["definitions"];
  for (const auto& [name, definition] : definitions.items()) {
    // A layer has its plugin's keys too, so `layer_rule` closes it.
    if (definition.contains("properties") && name != "layer") definition = closed_table(definition);
  }
  for (const CatalogEntry& plugin : catalog.entries())
    definitions["layer"]["allOf"].push_back(layer_rule(plugin));
  definitions["plugin"] = choice(transformed(catalog.entries(), &CatalogEntry::name));
  definitions["strategy"] = choice(strategies);
  definitions["cache"] = choice(all_names<CacheMode>());
  definitions["memory"] = choice(kMemoryKinds, kMemoryAliases);
  definitions["data_type"] = choice(all_names<DataType>(), data_type_aliases());
  definitions["precision"] = choice(kPrecisions, data_type_aliases());
  definitions["role"] = choice(all_names<Role>(), kRoleAliases);
  definitions["fill"] = choice(all_names<Fill>(), kFillAliases);
  definitions["struct_type"] = choice({"struct"});
  definitions["tensor_map_type"] = choice({"tensor_map"});
  definitions["texture_type"] = choice({"texture"});
  definitions["pointers_type"] = choice({"pointers"});
  definitions["filter"] = choice({"point", "linear"});
  definitions["address_mode"] = choice(all_names<AddressMode>());
  definitions["combine"] = choice({"sum", "max", "min"});
  const Json objective{{"anyOf", {Json{{"enum", metric_names()}}, Json{{"type", "string"}}}}};
  definitions["objectives"] = {{"anyOf", {objective, Json{{"type", "array"}, {"items", objective}}}}};
  return schema;
}

}  // namespace tilesmith
