#include "models/import.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/base/npy.hpp"
#include "models/import_files.hpp"
#include "models/layer_list.hpp"
#include "models/quantised.hpp"
#include "models/sizes.hpp"

namespace tilesmith::importing {
namespace {

namespace fs = std::filesystem;

/// Relative to the config.
fs::path weights_folder(const ImportOptions& options) {
  return options.out.stem().string() + "-weights";
}

std::string npy_of_bytes(const Array& array) {
  std::string file = format_npy_header(DataType::u8, array.shape);
  for (const float value : array.values) file += static_cast<char>(static_cast<std::uint8_t>(value));
  return file;
}

std::string why_no_layer(const Network& network, const Node& node) {
  static const std::set<std::string> quantized{"ConvInteger", "MatMulInteger", "QLinearConv",
                                               "QLinearMatMul"};
  static const std::set<std::string> fusable{
      "BatchNormalization", "MaxPool", "Relu", "Tanh", "Sigmoid", "Gelu"};
  if (!node.fault.empty()) return node.fault;
  if (node.op == "Constant" || network.is_constant(node.output())) return "it is a constant";
  if (quantized.contains(node.op)) return "no plugin takes quantized activations";
  if (!node.captures.empty()) return "the nodes of its subgraphs are not imported";
  if (fusable.contains(node.op))
    return "it does not follow a layer directly, or another node needs what lies between";
  return "no plugin has this operator";
}

Site site_of(const Network& network, const Node& node, const ImportChoices& choices) {
  if (!node.fault.empty()) throw LeftAlone(node.fault);
  if (node.op == kMatMulNBits) return quantised_site(network, node);
  if (network.is_quantized(node.input(0)) || network.is_quantized(node.input(1)))
    throw LeftAlone("its weights are quantized, and only those of MatMulNBits are imported");
  return node.op == "Conv" ? convolution_site(network, node, choices) : product_site(network, node);
}

struct BatchSizes {
  std::int64_t batch;
  std::int64_t inferred_batch;  ///< Another one if the model's batch is fixed.
};

/// For a model whose batch is fixed. Only rows, images and matrices that plainly follow the batch can grow.
void scale_batch(const Network& network, Site& site, const BatchSizes& sizes) {
  const auto varies = [&](const std::string& input) { return network.varies(input); };
  if (sizes.batch == sizes.inferred_batch || std::ranges::none_of(site.inputs, varies)) return;
  const std::size_t least_rank = site.weights.empty() ? 3 : 2;
  for (const std::string& input : site.inputs) {
    const Shape& shape = usable_shape(network, input);
    const bool is_sideways = shape.size() == 2 && site.keys.value("layout", "").starts_with('t');
    if (shape.size() < least_rank || is_sideways || !varies(input) || shape[0] % sizes.inferred_batch != 0)
      throw LeftAlone("the model's batch is fixed, and it is not clear how this would grow with it");
  }
  const char* grows = site.plugin == "conv2d" ? "batch" : site.weights.empty() ? "batch_count" : "m";
  site.keys[grows] = site.keys.value(grows, std::int64_t{1}) * sizes.batch / sizes.inferred_batch;
}

class Importer {
 public:
  explicit Importer(const ImportOptions& options) : options_(options) {}

  void add_batch(const Network& network, const BatchSizes& sizes) {
    if (nodes_.empty()) list_nodes(network);
    for (const std::string& note : network.notes()) add_once(notes_, note);
    for (const Site& site : find_sites(network, sizes)) add_site(network, site);
  }

  Json layers() const { return layers_.tables(); }
  const Json& nodes() const { return nodes_; }
  const std::map<fs::path, std::string>& weight_files() const { return weight_files_; }

  /// The model's own, and those on the nodes that have a layer at some batches only.
  void add_notes(std::vector<std::string>& notes) const {
    notes.insert(notes.end(), notes_.begin(), notes_.end());
    for (const auto& [place, refusal] : refusals_) {
      if (!nodes_[place]["layers"].empty())
        notes.push_back(
            fmt::format("'{}' is left alone {}", nodes_[place]["name"].get<std::string>(), refusal));
    }
  }

 private:
  void list_nodes(const Network& network) {
    for (const Node& node : network.nodes()) {
      nodes_.push_back({{"name", node.title()},
                        {"op", node.op},
                        {"status", "left alone"},
                        {"reason", why_no_layer(network, node)},
                        {"layers", Json::array()}});
    }
  }

  std::string dtype_of(const Network& network, const Node& node) const {
    if (options_.dtype == "tf32" && node.op == kMatMulNBits) return "f32";
    return options_.dtype.empty() ? network.tensor(node.input(0)).dtype : options_.dtype;
  }

  std::vector<Site> find_sites(const Network& network, const BatchSizes& sizes) {
    std::vector<Site> sites;
    for (const Node& node : network.nodes()) {
      // Tensor cores are fastest in nhwc.
      const std::string layout = !options_.layout.empty()           ? options_.layout
                                 : dtype_of(network, node) == "f32" ? "nchw"
                                                                    : "nhwc";
      if (node.op != "Conv" && node.op != "Gemm" && node.op != "MatMul" && node.op != kMatMulNBits) continue;
      try {
        Site site = site_of(network, node, {layout, options_.fuses_pools});
        scale_batch(network, site, sizes);
        sites.push_back(std::move(site));
      } catch (const LeftAlone& reason) {
        explain(network, node, reason.what());
        refusals_.emplace(network.place_of(node), fmt::format("at batch {}: {}", sizes.batch, reason.what()));
      }
    }
    if (options_.fuses_mlps) join_mlps(network, sites);
    return sites;
  }

  void explain(const Network& network, const Node& node, const std::string& reason) {
    if (Json& entry = nodes_[network.place_of(node)]; entry["layers"].empty()) entry["reason"] = reason;
  }

  Json write_weights(const std::string& name, const Site& site) {
    Json files = Json::object();
    const auto add = [&](const std::string& buffer, const Array& array, bool is_of_bytes = false) {
      const fs::path file = weights_folder(options_) / fmt::format("{}.{}.npy", name, buffer);
      weight_files_[file] = is_of_bytes ? npy_of_bytes(array) : format_npy(array.shape, array.values);
      files[buffer] = file.string();
    };
    for (std::size_t i = 0; options_.writes_weights && i < site.weights.size(); ++i) {
      const auto [weights, bias] = site.weights[i]();
      const bool is_mlp = site.plugin == "mlp";
      add(is_mlp                  ? fmt::format("w{}", i)
          : site.fixed_weights    ? "scales"
          : site.plugin == "gemm" ? "b"
                                  : "w",
          weights);
      for (const FixedWeights& fixed :
           site.fixed_weights ? site.fixed_weights() : std::vector<FixedWeights>())
        add(fixed.buffer, fixed.array, fixed.dtype == "u8");
      if (site.keys.value("bias", false))
        add(is_mlp ? fmt::format("b{}", i) : "bias", {{std::ssize(bias)}, bias});
    }
    return files;
  }

  void add_site(const Network& network, const Site& site) {
    Json& head = nodes_[network.place_of(*site.head)];
    if (head["layers"].empty()) {
      const std::string name = site_name(*site.head, site_names_);
      head.update({{"site", name},
                   {"inputs", site.inputs},
                   {"output", site.output},
                   {"files", write_weights(name, site)}});
    }
    Json keys{{"dtype", dtype_of(network, *site.head)}};
    keys.update(site.keys);
    const std::string layer = layers_.add(head["site"], site.plugin, keys, head["files"]);

    const auto mark = [&](const Node& node, const char* status, const std::string& reason) {
      Json& entry = nodes_[network.place_of(node)];
      entry.update({{"status", status}, {"reason", reason}});
      if (!contains(entry["layers"], Json(layer))) entry["layers"].push_back(layer);
    };
    mark(*site.head, "tuned", site.plugin);
    for (const auto& [node, role] : site.fused) mark(*node, "fused", role);
    for (const auto& [node, reason] : site.refused) explain(network, *node, reason);
  }

  const ImportOptions& options_;
  LayerList layers_;
  Json nodes_ = Json::array();
  std::multimap<std::size_t, std::string> refusals_;
  std::vector<std::string> notes_;
  std::set<std::string> site_names_;
  std::map<fs::path, std::string> weight_files_;  ///< Nothing is written until all has been read.
};

}  // namespace

Json import_model(const ImportOptions& options) {
  if (options.counts_tokens())
    throw InputError("--length, --max-length and --cache are for a whole model; add --network");
  Paths places{options.out};
  if (options.writes_weights) places.push_back(options.out.parent_path() / weights_folder(options));
  require_free_places(options, places);
  Importer importer(options);
  Paths model_files;
  std::vector<std::string> notes;
  with_model(options, [&](const Model& model) {
    model_files = model.files();
    const InputSizes sizes = choose_sizes(model, options, notes);
    if (sizes.is_fixed() && sizes.batches != Shape{sizes.own_batch})
      notes.push_back(
          fmt::format("the model's batch is fixed at {}, so each layer's rows or images are scaled from that",
                      sizes.own_batch));
    for (const std::int64_t batch : sizes.batches)
      importer.add_batch(Network(model, model.graph(sizes.at(batch), /*folds_tables=*/false)),
                         {batch, sizes.is_fixed() ? sizes.own_batch : batch});
  });

  importer.add_notes(notes);
  const Json layers = importer.layers();
  if (std::ranges::any_of(layers, [](const Json& layer) { return layer.value("layout", "") == "nhwc"; })) {
    notes.emplace_back(
        "the convolutions are nhwc, and the model is nchw: transpose the images that go in, and an output "
        "before it is flattened. No speed-up counts that; with --layout nchw there is none to do");
  }
  if (!layers.empty()) {
    require_replaceable(options.out, model_files);
    for (const auto& [file, bytes] : importer.weight_files())
      require_replaceable(options.out.parent_path() / file, model_files);
    for (const auto& [file, bytes] : importer.weight_files()) {
      fs::create_directories((options.out.parent_path() / file).parent_path());
      write_atomically(options.out.parent_path() / file, bytes, false);
    }
    write_atomically(options.out, config_text(options, "import", {{"layer", layers}}));
  }
  return {{"model", options.model.string()},
          {"config", layers.empty() ? Json() : Json(options.out.string())},
          {"notes", notes},
          {"layers", layers},
          {"nodes", importer.nodes()}};
}

}  // namespace tilesmith::importing
