#include "reports/export/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/base/plural.hpp"
#include "reports/export/c_interface.hpp"
#include "reports/export/code_text.hpp"
#include "reports/text_table.hpp"

namespace tilesmith::exports {
namespace {

Json tensor_json(const Buffer& buffer) {
  return {{"name", buffer.name}, {"type", name_of(buffer.type)}, {"shape", buffer.shape}};
}

Json exported_network_json(const Bundle& bundle, const Network& network) {
  Json inputs = Json::array(), outputs = Json::array(), tuned = Json::array();
  Json state = Json::array();
  for (std::size_t place = 0; place < network.ports.size(); ++place) {
    const Buffer& port = network.ports[place];
    Json tensor = tensor_json(port);
    if (network.info.ports[place].is_per_token) tensor["shape"][0] = "length";
    (port.role == Role::in ? inputs : port.role == Role::out ? outputs : state).push_back(tensor);
  }
  for (const auto& [size, result] : network.tuned) {
    tuned.push_back({{"batch", size.n},
                     {"time_us", result.time_us},
                     {"launches", result.launches},
                     {"error", result.error},
                     {"workspace_bytes", result.workspace_bytes}});
    if (!network.length.empty()) tuned.back()["length"] = size.length;
  }
  return {{"name", network.name},
          {"prefix", bundle.name + "_" + network.id},
          {"class", class_name_of(network.name)},
          {"verified", bundle.is_verified(network)},
          {"weights", network.weights_file ? Json(network.exported_weights()) : Json()},
          {"max_length", network.length.empty() ? Json() : Json(network.max_length)},
          {"inputs", inputs},
          {"state", state},
          {"outputs", outputs},
          {"tuned", tuned},
          {"stored", transformed(network.stored, tensor_json)}};
}

}  // namespace

Json summary_json(const Bundle& bundle) {
  Json networks = Json::array();
  for (const Network& network : bundle.networks) networks.push_back(exported_network_json(bundle, network));
  Json layers = Json::array();
  for (const Layer& layer : bundle.layers) {
    Json kernels = Json::array();
    for (const Kernel& kernel : layer.kernels) {
      Json entry = kernel.candidate;
      entry["folder"] = kernel.folder;
      entry["portable"] = kernel.is_portable;
      entry["fallback"] = kernel.is_fallback;
      entry["needs"] = kernel.needs;
      entry["tuned"] = Json::array();
      for (const auto& [size, time_us] : kernel.times_us) {
        entry["tuned"].push_back(
            {{"size", layer.size.empty() ? Json() : Json(size.n)}, {"time_us", time_us}});
        if (!layer.length.empty()) entry["tuned"].back()["length"] = size.length;
      }
      kernels.push_back(std::move(entry));
    }
    layers.push_back({{"name", layer.name},
                      {"prefix", bundle.name + "_" + layer.id},
                      {"verified", bundle.is_verified(layer)},
                      {"checked_against", layer.evidence},
                      {"deterministic", layer.is_deterministic},
                      {"kernels", kernels}});
  }
  Json pipelines = Json::array();
  for (const Pipeline& pipeline : bundle.pipelines) {
    Json stages = Json::array(), schedules = Json::array();
    for (const Stage& stage : pipeline.stages) stages.push_back(bundle.part_of(stage).name);
    for (const auto& [memory, candidate, items, time_us] : pipeline.winners) {
      schedules.push_back(candidate);
      schedules.back().update({{"memory", memory}, {"items", items}, {"time_us", time_us}});
    }
    pipelines.push_back({{"name", pipeline.name},
                         {"prefix", bundle.name + "_" + pipeline.id},
                         {"layers", stages},
                         {"shuffle", pipeline.gather.has_value()},
                         {"schedules", schedules}});
  }
  return {{"name", bundle.name},         {"device", bundle.device.name},
          {"replayed", bundle.replayed}, {"verified", bundle.is_verified()},
          {"networks", networks},        {"layers", layers},
          {"pipelines", pipelines},      {"notes", bundle.notes}};
}

std::string summary_text(const Bundle& bundle) {
  std::vector<std::vector<std::string>> rows{{"Functions", "Tuned at", "Kernel"}};
  std::string notes;
  for (const Network& network : bundle.networks) {
    std::string functions = fmt::format("{}_{}_*", bundle.name, network.id);
    for (const auto& [size, result] : network.tuned) {
      rows.push_back({std::exchange(functions, ""),
                      network.size.empty() ? "its one size" : network.text_of(size, "="),
                      fmt::format("a network of {}, {}", counted(result.launches, "launch", "launches"),
                                  format_time(result.time_us))});
    }
    if (!network.weights_file && !network.stored.empty()) {
      notes +=
          fmt::format("note: {} was tuned with random weights; include/{}.h lists what its file must hold\n",
                      network.name, bundle.name);
    }
  }
  for (const Layer& layer : bundle.layers) {
    for (const Kernel& kernel : layer.kernels) {
      std::vector<std::string> uses;
      for (const auto& [size, time_us] : kernel.times_us)
        uses.push_back(layer.size.empty() ? "its one size" : layer.text_of(size, "="));
      if (kernel.is_fallback) uses.emplace_back("fallback");
      if (kernel.is_portable) uses.emplace_back("portable");
      rows.push_back({&kernel == &layer.kernels.front() ? fmt::format("{}_{}_*", bundle.name, layer.id) : "",
                      fmt::format("{}", fmt::join(uses, ", ")), kernel.candidate.text()});
    }
    if (layer.evidence == Evidence::each_other)
      notes += fmt::format("note: the candidates of {} were only compared with each other\n", layer.name);
  }
  for (const Pipeline& pipeline : bundle.pipelines) {
    for (const Pipeline::Winner& winner : pipeline.winners) {
      rows.push_back(
          {&winner == &pipeline.winners.front() ? fmt::format("{}_{}_*", bundle.name, pipeline.id) : "",
           fmt::format("{} items, {}", winner.items, winner.memory), winner.candidate.text()});
    }
  }
  for (const std::string& note : bundle.notes) notes += "note: " + note + "\n";
  return fmt::format("{}\n{}{}", provenance(bundle), format_table(rows, "<<<"), notes);
}

}  // namespace tilesmith::exports
