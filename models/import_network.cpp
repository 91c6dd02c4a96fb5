#include "models/import_network.hpp"

#include <fmt/format.h>

#include <fstream>

#include "core/base/lists.hpp"
#include "core/base/outputs.hpp"
#include "core/base/text.hpp"
#include "models/graph/free_length.hpp"
#include "models/graph/network_config.hpp"
#include "models/import_files.hpp"
#include "models/sizes.hpp"
#include "models/translate/token_counts.hpp"
#include "models/translate/translate.hpp"

namespace tilesmith::importing {
namespace {

/// A dynamic batch is inferred at 1 and at this size, to see what follows it.
constexpr std::int64_t kSecondBatch = 3;

std::filesystem::path weights_file(const ImportOptions& options) {
  return std::filesystem::path(options.out).replace_extension(".safetensors");
}

[[noreturn]] void refuse_uncovered(const ImportOptions& options, const std::vector<Uncovered>& uncovered) {
  std::string text = fmt::format("{}: a network cannot run all of this model:\n", options.model.string());
  for (const auto& [name, op, reason] : uncovered)
    text += printable(fmt::format("  the {} '{}': {}\n", op, name, reason));
  throw UncoveredNodes(text +
                           "Export the model without these, or use `tilesmith import` without --network to "
                           "tune its layers alone",
                       transformed(uncovered, &Uncovered::name));
}

Translation translate_model(const Model& model, const ImportOptions& options, const InputSizes& sizes,
                            std::vector<std::string>& notes) {
  const std::string dtype = options.dtype == "tf32" ? "f32" : options.dtype;
  const Network one(model, model.graph(sizes.at(1), /*folds_tables=*/true));
  notes.insert(notes.end(), one.notes().begin(), one.notes().end());
  std::optional<Network> many, earlier;
  if (!sizes.is_fixed()) many.emplace(model, model.graph(sizes.at(kSecondBatch), /*folds_tables=*/true));
  Items items = many ? Items(one, *many, kSecondBatch) : Items(one, sizes.own_batch);
  if (sizes.cache > 0) {
    const std::int64_t past = sizes.others.at(*sizes.past_names.begin());
    earlier.emplace(
        model, model.graph(sizes.with_length(sizes.cache - past, /*spare=*/1).at(1), /*folds_tables=*/true));
    items.compare_with(*earlier, past);
  }
  return translate(items, dtype);
}

void check_token_counts(const Model& model, const InputSizes& sizes) {
  const auto graph_at = [&](std::int64_t length, std::int64_t spare) {
    return model.graph(sizes.with_length(length, spare).at(1), /*folds_tables=*/true);
  };
  const std::int64_t length = sizes.largest_length(), past = sizes.cache - length;
  const Network full(model, graph_at(length, 0));
  Items items(full, 1);
  std::optional<Network> shorter, earlier, empty;
  OtherCounts others;
  if (sizes.max_length > 0) others.shorter = &shorter.emplace(model, graph_at(kShortLength, 0));
  if (sizes.cache > 0) {
    others.empty = &empty.emplace(model, graph_at(length, past));
    items.compare_with(earlier.emplace(model, graph_at(length, 1)), past);
  }
  require_linear_counts(items, others);
}

/// Compares the lowered `graph` with the same model at a short length.
void free_length(graph::Graph& graph, const Model& model, const ImportOptions& options,
                 const InputSizes& sizes, const graph::Choices& choices) {
  std::vector<std::string> notes;
  Translation other = translate_model(model, options, sizes.with_length(kShortLength), notes);
  if (!other.uncovered.empty()) {
    const auto& [name, op, reason] = other.uncovered.front();
    throw InputError(printable(fmt::format("at a length of {}, a network cannot run the {} '{}': {}",
                                           kShortLength, op, name, reason)));
  }
  graph::lower(other.graph, choices);
  graph::free_length(graph, sizes.max_length, other.graph, kShortLength);
}

/// A model as a network's files, before they are written.
struct ImportedNetwork {
  graph::NetworkConfig config;
  Paths model_files;

  explicit ImportedNetwork(const ImportOptions& options) {
    std::vector<std::string> notes;
    std::vector<Uncovered> uncovered;
    with_model(options, [&](const Model& model) {
      model_files = model.files();
      const InputSizes sizes = choose_sizes(model, options, notes);
      if (sizes.is_fixed() && sizes.batches != Shape{sizes.own_batch})
        notes.push_back(
            fmt::format("the model's batch is fixed at {}, and the network runs each item of its batch as "
                        "the model would",
                        sizes.own_batch));
      Translation translation = translate_model(model, options, sizes, notes);
      uncovered = translation.uncovered;
      if (!uncovered.empty()) return;
      const graph::Choices choices{options.layout,     options.dtype == "tf32", options.fuses_pools,
                                   options.fuses_mlps, options.fuses_blocks,    options.keeps_linears_exact};
      graph::lower(translation.graph, choices);
      if (sizes.max_length > 0) free_length(translation.graph, model, options, sizes, choices);
      if (sizes.max_length > 0 || sizes.cache > 0) check_token_counts(model, sizes);
      config = graph::network_config(std::move(translation.graph), choices, sizes.batches, sizes.lengths,
                                     weights_file(options).filename());
      const std::size_t inputs = model.input_sides().size() + (sizes.cache > 0 ? 1 : 0);
      if (config.network["inputs"].size() + config.network.value("cache", Json()).size() < inputs)
        notes.emplace_back("the network leaves out the inputs that no output depends on");
    });
    if (!uncovered.empty()) refuse_uncovered(options, uncovered);
    config.notes.insert(config.notes.begin(), notes.begin(), notes.end());
  }

  std::string text(const ImportOptions& options, const std::string& command) const {
    return config_text(options, command,
                       {{"layer", config.layers}, {"network", Json::array({config.network})}});
  }

  Json summary(const ImportOptions& options) const {
    return {{"model", options.model.string()},
            {"config", options.out.string()},
            {"weights", config.weights.empty() ? Json() : Json(weights_file(options).string())},
            {"notes", config.notes},
            {"layers", config.layers},
            {"network", config.network}};
  }
};

}  // namespace

std::vector<Uncovered> find_uncovered(const ImportOptions& options) {
  std::vector<Uncovered> uncovered;
  with_model(options, [&](const Model& model) {
    std::vector<std::string> notes;
    uncovered = translate_model(model, options, choose_sizes(model, options, notes), notes).uncovered;
  });
  return uncovered;
}

Json import_network(const ImportOptions& options) {
  require_free_places(options, {options.out, weights_file(options)});
  const ImportedNetwork imported(options);
  require_replaceable(options.out, imported.model_files);
  require_replaceable(weights_file(options), imported.model_files);
  if (!imported.config.weights.empty()) {
    PendingFile file(weights_file(options));
    std::ofstream out(file.temporary(), std::ios::binary);
    write_safetensors(out, imported.config.weights);
    out.close();
    if (!out) throw Error(fmt::format("cannot write {}: {}", weights_file(options).string(), errno_text()));
    file.close(/*flush=*/false);
    file.commit();
  }
  write_atomically(options.out, imported.text(options, "import"));
  return imported.summary(options);
}

Json import_network_for(const std::string& command, const ImportOptions& options) {
  ImportedNetwork imported(options);
  const std::string config = options.out.filename(), weights = weights_file(options).filename();
  Outputs outputs(options.out.parent_path(), command, imported.model_files);
  outputs.claim(config);
  outputs.claim(weights);
  if (!imported.config.weights.empty())
    outputs.stream(weights, [&](std::ostream& out) { write_safetensors(out, imported.config.weights); });
  outputs.write(config, imported.text(options, command));
  imported.config.notes.insert(imported.config.notes.end(), outputs.notes().begin(), outputs.notes().end());
  return imported.summary(options);
}

}  // namespace tilesmith::importing
