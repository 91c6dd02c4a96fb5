#include "core/config/layer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/kernel/reading/document.hpp"

namespace tilesmith {
namespace {

Json with_whole_floats_as_integers(Json value) {
  if (value.is_structured()) {
    for (Json& member : value) member = with_whole_floats_as_integers(member);
  } else if (value.is_number_float()) {
    const double number = value.get<double>();
    if (std::abs(number) < 0x1p62 && std::trunc(number) == number) return static_cast<std::int64_t>(number);
  }
  return value;
}

/// The value of a problem key, checked against `spec` from the manifest.
Json checked_value(const Field& spec, const Field& field) {
  const std::string type = spec.at("type").as_string();
  if (type == "number") return field.as_number();
  if (type == "boolean") return field.as_bool();
  if (type == "string") return field.as_string();
  if (type == "integer") {
    const auto min = spec.find("min"), max = spec.find("max");
    if (field.is_list()) {
      field.fail(fmt::format("expected one whole number; to tune several, write sweep = {{ {} = [...] }}",
                             field.key()));
    }
    return field.as_integer(min ? min->as_integer() : INT64_MIN, max ? max->as_integer() : INT64_MAX);
  }
  if (type != "choice") return with_whole_floats_as_integers(field.json());
  return field.as_choice(choices_of(spec), aliases_of(spec));
}

tilesmith_device read_plugin_device(const Document& document) {
  const auto size = [&](const char* key) { return Field(document).at(key).as_integer(1, INT32_MAX); };
  return {.struct_size = sizeof(tilesmith_device),
          .arch = size("arch"),
          .sms = size("sms"),
          .shared_per_sm = size("shared_per_sm"),
          .shared_per_block = size("shared_per_block"),
          .l2_bytes = Field(document).at("l2_bytes").as_integer(0)};
}

void require_same_buffers(const Field& family, const Description& first, const Description& other) {
  if (Json(first.shared_buffers()) != Json(other.shared_buffers()) || first.dynamic != other.dynamic ||
      first.length != other.length) {
    family.fail(
        fmt::format("its in, out and inout buffers or its `dynamic` differ from those of '{}'", first.name));
  }
}

Json with_f32_for_narrower_types(Json value) {
  if (value.is_structured()) {
    for (Json& member : value) member = with_f32_for_narrower_types(member);
  } else if (value.is_string()) {
    std::string name = fold_spelling(value.get<std::string>());
    if (data_type_aliases().contains(name)) name = data_type_aliases().at(name);
    if (name == "tf32" || is_small_float(from_name<DataType>(name).value_or(DataType::f32))) return "f32";
  }
  return value;
}

bool same_choice(const Value& a, const Value& b) {
  return a.is_string() && b.is_string() ? fold_spelling(a.as_string()) == fold_spelling(b.as_string())
                                        : a == b;
}

/// Keeps only the listed values of one parameter. A family that is left with none is no longer searched.
void narrow_parameter(const Field& field, Problem& problem) {
  std::vector<std::pair<std::size_t, Parameter*>> holders;
  std::vector<std::string> names;
  std::vector<Value> offered;
  for (const std::size_t place : problem.searched) {
    for (Parameter& param : problem.families[place].params) {
      add_once(names, param.name);
      if (param.name != field.key()) continue;
      holders.emplace_back(place, &param);
      for (const Value& value : param.values) add_once(offered, value);
    }
  }
  if (holders.empty()) field.fail("no searched family has this parameter; " + suggestion(field.key(), names));

  const std::vector<Value> wanted = read_parameter_values(field, Scope());
  const auto among = [](const std::vector<Value>& values, const Value& value) {
    return std::ranges::any_of(values, [&](const Value& other) { return same_choice(value, other); });
  };
  for (const Value& value : wanted) {
    if (!among(offered, value)) {
      field.fail(fmt::format("{} is not offered for this problem; choose from {}", value.repr(),
                             shorten(Value(offered).repr(), 400)));
    }
  }
  for (const auto& [place, param] : holders) {
    std::vector<Value> kept = param->values;
    std::erase_if(kept, [&](const Value& value) { return !among(wanted, value); });
    if (kept.empty()) {
      std::erase(problem.searched, place);
    } else {
      param->values = std::move(kept);
    }
  }
}

}  // namespace

std::vector<std::size_t> chosen_families(const Field& table, const std::vector<Description>& families) {
  const auto names = transformed(families, &Description::name);
  std::vector<std::string> chosen;
  for (const Field& field : table.items_of("families")) {
    const auto name = std::ranges::find(names, fold_spelling(field.as_string()), fold_spelling);
    if (name == names.end())
      field.fail(fmt::format("no family '{}' fits this problem; choose from {}", field.as_string(),
                             fmt::join(names, ", ")));
    chosen.push_back(*name);
  }
  if (chosen.empty() && table.find("families"))
    table.at("families").fail("the list is empty; name one, or remove it");
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (chosen.empty() || contains(chosen, names[place])) places.push_back(place);
  }
  return places;
}

std::vector<std::string> choices_of(const Field& key) {
  return transformed(key.at("choices").items(), &Field::as_string);
}

Field::Aliases aliases_of(const Field& key) {
  Field::Aliases aliases;
  for (const Field& alias : key.members_of("aliases")) aliases[alias.key()] = alias.as_string();
  return aliases;
}

std::vector<std::string> key_names(const CatalogEntry& plugin) {
  return transformed(plugin.keys, [](const Field& key) { return key.at("name").as_string(); });
}

Json described_for(const Json& table, const DeviceInfo& device) {
  const bool is_pinned = table.contains("params") && table.contains("result");
  if (is_pinned && table["result"].contains("described_for")) return table["result"]["described_for"];
  const DeviceInfo gpu = is_pinned ? typical_device() : device;
  return {{"arch", gpu.arch},
          {"sms", gpu.sms},
          {"shared_per_sm", gpu.shared_per_sm},
          {"shared_per_block", gpu.shared_per_block},
          {"l2_bytes", gpu.l2_bytes}};
}

std::vector<Description> LayerReader::read_families(const Document& answer) {
  const Field root(answer);
  FileMap files;
  for (const Field& file : root.at("files").members()) files[file.key()] = file.as_string();
  const SourceFinder find_sources = [&](const SourceRequest& request) {
    if (request.files.size() > 1)
      throw InputError("a plugin's kernel has one source; #include the others in it");
    auto sources = std::make_shared<const Sources>(pick_sources(request.files.front(), files));
    const std::lock_guard lock(sources_mutex_);
    return sources_.try_emplace(sources->digest, sources).first->second;
  };
  std::vector<Description> families;
  for (const Field& table : root.at("kernels").items()) {
    families.push_back(read_description(table, device_, find_sources));
    require_same_buffers(table, families.front(), families.back());
    if (std::ranges::count(families, families.back().name, &Description::name) > 1)
      table.fail("two families have this name");
  }
  return families;
}

std::optional<Description> LayerReader::read_in_f32(const Problem& problem) try {
  if (!problem.layer) return std::nullopt;
  const Json keys = Json::parse(problem.layer->keys), wide_keys = with_f32_for_narrower_types(keys);
  if (wide_keys == keys) return std::nullopt;
  const tilesmith_device gpu =
      read_plugin_device({"described_for", described_for(Json::object(), device_), {}});
  Document answer{
      "plugin " + problem.layer->plugin, Plugin(problem.layer->file).describe(json_text(wide_keys), gpu), {}};
  Json& kernels = answer.root["kernels"];
  if (!kernels.is_array() || kernels.empty()) return std::nullopt;
  kernels.erase(kernels.begin() + 1, kernels.end());
  Description wide = std::move(read_families(answer).front());
  const auto is_widened = [](const Buffer& made, const Buffer& own) {
    return made.name == own.name && made.shape == own.shape && !is_small_float(made.type);
  };
  if (wide.reference_is_candidate ||
      !std::ranges::equal(wide.shared_buffers(), problem.families.front().shared_buffers(), is_widened))
    return std::nullopt;
  return wide;
} catch (const PluginRefusal&) {
  return std::nullopt;
}

void LayerReader::read(const CatalogEntry& plugin, const Field& table,
                       const std::map<std::string, Field>& swept, Problem& problem) {
  const auto given = [&](const std::string& key) {
    return swept.contains(key) ? swept.at(key) : table.find(key);
  };
  Json keys = Json::object();
  for (const Field& spec : plugin.keys) {
    const std::string name = spec.at("name").as_string();
    if (const auto field = given(name)) {
      keys[name] = checked_value(spec, *field);
    } else if (const auto fallback = spec.find("default")) {
      keys[name] = fallback->json();
    } else {
      table.fail(fmt::format("the key '{}' is missing; add it ({})", name, spec.string_or("help", "")));
    }
  }
  problem.sizes = json_text(keys);
  problem.layer = PluginProblem{plugin.name, plugin.plugin.file(), problem.sizes, plugin.baselines};

  try {
    const tilesmith_device gpu =
        read_plugin_device({"described_for", described_for(table.json(), device_), {}});
    problem.families =
        read_families({"plugin " + plugin.name, plugin.plugin.describe(problem.sizes, gpu), {}});
  } catch (const PluginRefusal& refusal) {
    if (refusal.status() != TILESMITH_BAD_PROBLEM) throw Error(table.where() + ": " + refusal.what());
    const Field field = given(refusal.key()).value_or(table);
    const std::string message = refusal.what(), subject = refusal.key() + ' ';
    const bool repeats_key = field.where().ends_with(' ' + refusal.key()) && message.starts_with(subject);
    field.fail(repeats_key ? message.substr(subject.size()) : message);
  } catch (const InputError& error) {
    table.fail(error.what());
  }
  if (problem.families.empty()) table.fail("the plugin has no kernel for this problem");

  problem.searched = chosen_families(table, problem.families);
  for (const Field& field : table.members_of("params")) narrow_parameter(field, problem);
}

}  // namespace tilesmith
