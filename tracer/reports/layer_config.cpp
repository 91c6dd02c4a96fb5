#include "tracer/reports/layer_config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "core/config/toml.hpp"
#include "reports/text_table.hpp"
#include "tracer/reports/call_layer.hpp"

namespace tilesmith::trace {
namespace {

struct SharedLayer {
  CallLayer layer;
  std::set<std::int64_t> sizes;
  std::set<std::string> functions, differences;
  std::uint64_t calls = 0;
  double gpu_us = 0;

  void add(const CallLayer& one, const Json& row) {
    sizes.insert(one.keys[one.dynamic_key].get<std::int64_t>());
    functions.insert(row["function"].get<std::string>());
    differences.insert(one.differences.begin(), one.differences.end());
    calls += row["count"].get<std::uint64_t>();
    gpu_us += row["total_us"].get<double>();
  }
};

/// Whatever a trace holds stays inside it.
std::string toml_comment(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return fmt::format("# {}\n", printable(std::move(text)));
}

/// A product whose sizes are not known, such as one of a grouped call.
bool is_unread_product(const Json& row) {
  const std::string function = fold_spelling(row["function"].get<std::string>());
  return row["arguments"].empty() &&
         (function.find("gemm") != std::string::npos || function == "cudnnbackendexecute");
}

std::vector<SharedLayer> shared_layers(const Json& calls, std::vector<std::string>& notes) {
  std::vector<SharedLayer> layers;
  std::map<std::string, std::size_t> by_keys;
  std::map<std::pair<std::string, std::string>, std::uint64_t> left_out;
  for (const Json& row : calls) {
    try {
      if (is_unread_product(row)) throw NoLayer("its sizes are not known");
      const std::optional<CallLayer> layer = layer_of_call(row["arguments"]);
      if (!layer) continue;
      Json fixed = layer->keys;
      fixed.erase(layer->dynamic_key);
      const auto [place, is_new] = by_keys.try_emplace(json_text(fixed), layers.size());
      if (is_new) layers.push_back({*layer});
      layers[place->second].add(*layer, row);
    } catch (const NoLayer& reason) {
      left_out[{row["function"], reason.what()}] += row["count"].get<std::uint64_t>();
    }
  }
  for (const auto& [which, count] : left_out)
    notes.push_back(printable(fmt::format("{} is left out for {} of its calls: {}", which.first,
                                          format_count(count), which.second)));
  std::ranges::stable_sort(layers, std::greater(), &SharedLayer::gpu_us);
  return layers;
}

}  // namespace

LayerConfig config_of_calls(const Json& calls) {
  LayerConfig config;
  config.text =
      toml_comment("The matrix products and convolutions that `tilesmith trace` saw, the costliest first.");
  const std::vector<SharedLayer> layers = shared_layers(calls, config.notes);
  for (const std::string& note : config.notes) config.text += toml_comment(note);
  for (const SharedLayer& shared : layers) {
    const std::string name =
        fmt::format("{}{}", shared.layer.keys["plugin"] == "gemm" ? "gemm" : "conv", ++config.layers);
    Json table{{"name", name}};
    table.update(shared.layer.keys);
    table[shared.layer.dynamic_key] =
        shared.sizes.size() == 1 ? Json(*shared.sizes.begin()) : Json(shared.sizes);
    config.text +=
        '\n' + toml_comment(fmt::format("{} on the GPU, in {} {} of {}", format_duration(shared.gpu_us),
                                        format_count(shared.calls), plural(shared.calls, "call"),
                                        fmt::join(shared.functions, ", ")));
    if (!shared.differences.empty()) {
      config.notes.push_back(fmt::format("{} needs other buffers than the program has: {}", name,
                                         fmt::join(shared.differences, "; ")));
      config.text += toml_comment(config.notes.back());
    }
    const std::string text = format_toml({{"layer", Json::array({table})}});
    config.text += text.substr(text.find('['));
  }
  return config;
}

}  // namespace tilesmith::trace
