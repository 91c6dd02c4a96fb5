#include <cctype>
#include <nlohmann/json.hpp>

#include "plugins/common/sdk/plugin.hpp"

namespace tilesmith::plugin {
namespace {

Json encode(const Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json encode(const Table& table) {
  Json object = Json::object();
  for (const auto& [name, value] : table) object[name] = encode(value);
  return object;
}

Json encode(const Rule& rule) {
  return {{"rule", rule.rule}, {"why", rule.why}};
}

Json encode(const Tolerance& tolerance) {
  return {{"rtol", tolerance.rtol}, {"atol", tolerance.atol}};
}

Json encode(const ExactInputs& inputs) {
  Json buffers = Json::object();
  for (const auto& [buffer, low, high, density, balanced, diagonals] : inputs.buffers) {
    buffers[buffer] = {{"values", {low, high}}, {"density", density}};
    if (balanced) buffers[buffer]["balanced"] = true;
    if (diagonals != 0) buffers[buffer]["diagonals"] = diagonals;
  }
  return {{"name", inputs.name}, {"buffers", buffers}, {"atol", inputs.atol}};
}

Json encode(const Argument& argument);
Json encode(const Launch& launch);

template <class Item>
Json encode_all(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(encode(item));
  return array;
}

Json encode(const Argument& argument) {
  if (const auto& map = argument.tensor_map) {
    Json json = {{"name", argument.name},           {"type", "tensor_map"},
                 {"buffer", map->buffer},           {"box", encode_all(map->box)},
                 {"swizzle", encode(map->swizzle)}, {"tf32", map->tf32}};
    if (!map->steps.empty()) json["steps"] = encode_all(map->steps);
    if (!map->shape.empty()) json["shape"] = encode_all(map->shape);
    return json;
  }
  if (!argument.fields.empty())
    return {{"name", argument.name}, {"type", "struct"}, {"fields", argument.fields}};
  Json json = {{"name", argument.name}, {"type", argument.type}};
  if (argument.value) {
    json["value"] = encode(*argument.value);
    return json;
  }
  json["shape"] = encode_all(argument.shape);
  json["role"] = argument.role;
  if (!argument.view.empty()) json["view"] = argument.view;
  if (argument.role == "in" || argument.role == "inout") {
    json["range"] = {argument.centre - argument.magnitude, argument.centre + argument.magnitude};
    json["density"] = argument.density;
  }
  if (argument.role == "in") json["weights"] = argument.weights;
  return json;
}

Json encode(const Launch& launch) {
  Json json = {{"entry", launch.entry},
               {"grid", encode_all(launch.grid)},
               {"block", encode_all(launch.block)},
               {"shared_memory", encode(launch.shared_memory)}};
  if (!launch.cluster.empty()) json["cluster"] = encode_all(launch.cluster);
  if (launch.overlap) json["overlap"] = encode(*launch.overlap);
  if (!launch.args.empty()) json["args"] = launch.args;
  return json;
}

Json encode_key(const Key& key) {
  Json json = {{"name", key.name}, {"type", key.type}, {"help", key.help}};
  if (key.type == "integer") {
    json["min"] = 1;
    json["max"] = key.dynamic ? max_elements : max_size;
  }
  if (!key.choices.empty()) json["choices"] = key.choices;
  if (!key.aliases.empty()) json["aliases"] = encode(key.aliases);
  if (key.fallback) json["default"] = encode(*key.fallback);
  if (key.optional) json["default"] = nullptr;
  if (key.dynamic) json["dynamic"] = true;
  return json;
}

std::string macro_of(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return name;
}

void add_macros(Json& defines, const Table& table) {
  for (const auto& [name, value] : table) defines[macro_of(name)] = name;
}

Json macros_of(const Layer& layer) {
  Json defines = Json::object();
  add_macros(defines, layer.constants);
  if (layer.max_length > 0) defines.erase("LENGTH");
  return defines;
}

Json encode_reference(const Layer& layer, const Family& family) {
  std::vector<Argument> args = layer.args;
  for (Argument& argument : args) {
    if (argument.role == "out") argument.type = "f32";
  }
  append(args, layer.reference.scratch);
  Json defines = macros_of(layer);
  for (const auto& [name, value] : family.constants)
    defines[macro_of(name)] = encode(layer.constants).at(name);
  return {{"source", layer.reference.source},
          {"defines", defines},
          {"args", encode_all(args)},
          {"prepare", Json::array()},
          {"launches", encode_all(layer.reference.launches)}};
}

Json encode_family(const std::string& plugin, const Layer& layer, const Family& family) {
  Table problem = {{layer.dynamic, layer.dynamic_size}};
  append(problem, layer.constants);
  append(problem, family.constants);
  Table let = family.let;
  append(let, family.macros);
  std::vector<Argument> args = layer.args;
  append(args, family.scratch);

  Json params = Json::object();
  Json defines = macros_of(layer);
  add_macros(defines, family.macros);
  for (const Param& param : family.params) {
    params[param.name] = encode_all(param.values);
    defines[param.name] = param.name;
  }

  Json json = {{"name", family.name},
               {"source", family.source.value_or(plugin + "/" + family.name + "/kernel.cu")},
               {"problem", encode(problem)},
               {"dynamic", layer.dynamic},
               {"params", params},
               {"let", encode(let)},
               {"defines", defines},
               {"constraints", encode_all(family.constraints)},
               {"valid_when", encode_all(family.valid_when)},
               {"any_size", true},  // The sweep of extreme sizes stands behind `valid_when`.
               {"start", encode_all(family.start)},
               {"args", encode_all(args)},
               {"launches", encode_all(family.launches)},
               {"reference", encode_reference(layer, family)},
               {"rtol", layer.tolerance.rtol},
               {"atol", layer.tolerance.atol},
               {"sum_length", layer.sum_length},
               {"exact", layer.has_exact_check && layer.exact_tolerance ? encode(*layer.exact_tolerance)
                                                                        : Json(layer.has_exact_check)},
               {"flops", layer.flops},
               {"bytes", layer.bytes},
               {"precision", layer.precision}};
  if (layer.max_length > 0)
    json.update({{"dynamic", Json::array({layer.dynamic, "length"})}, {"max_length", layer.max_length}});
  if (!layer.exact_inputs.empty()) json["exact_inputs"] = encode_all(layer.exact_inputs);
  if (!family.prepare.empty()) json["prepare"] = encode_all(family.prepare);
  if (!family.portable.empty()) json["portable"] = encode(family.portable);
  if (!family.fallback.empty()) json["fallback"] = encode(family.fallback);
  return json;
}

}  // namespace

Json manifest_json(const Definition& plugin) {
  Json keys = Json::array(), examples = Json::array(), baselines = Json::array();
  for (const Key& key : plugin.keys) keys.push_back(encode_key(key));
  for (const std::string& example : plugin.examples) examples.push_back(Json::parse(example));
  for (const Vendor& vendor : plugin.vendors) baselines.push_back(vendor.name);
  return {{"schema", TILESMITH_SCHEMA}, {"name", plugin.name},   {"help", plugin.help}, {"keys", keys},
          {"examples", examples},       {"baselines", baselines}};
}

Json description_json(const Definition& plugin, const Layer& layer) {
  Json kernels = Json::array();
  for (const Family& family : layer.families) kernels.push_back(encode_family(plugin.name, layer, family));
  return {{"schema", TILESMITH_SCHEMA}, {"files", plugin.files()}, {"kernels", kernels}};
}

}  // namespace tilesmith::plugin
