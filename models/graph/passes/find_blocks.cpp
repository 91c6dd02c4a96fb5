#include <set>

#include "core/base/lists.hpp"
#include "models/graph/passes/block_layer.hpp"

// Each pattern grows a block from one operation. The limits on sizes are those of the plugins' fast kernels,
// which docs/blocks.md lists. Beyond them a block could not win its race.

namespace tilesmith::importing::graph {
namespace {

class BlockFinder {
 public:
  explicit BlockFinder(const Graph& graph) : graph_(graph) {}

  /// The blocks replace different steps, but for those that only add a norm to another.
  std::vector<Block> find(const Choices& choices) && {
    if (choices.fuses_blocks) add_all(&BlockFinder::patch_norm);
    if (choices.fuses_blocks) add_all(&BlockFinder::depthwise_norm);
    if (choices.fuses_blocks) add_all(&BlockFinder::inverted_residual);
    if (choices.fuses_blocks) add_all(&BlockFinder::squeeze_excite);
    if (choices.fuses_blocks && choices.fuses_mlps) add_all(&BlockFinder::linear_pair);
    for (const Operation& operation : graph_.operations) {
      std::optional<Block> block = choices.fuses_blocks ? norm_linear_from(graph_, operation) : std::nullopt;
      if (block &&
          std::ranges::none_of(block->replaces, [&](TensorId step) { return taken_.contains(step); }))
        blocks_.push_back(std::move(*block));
    }
    for (const Block& block : std::vector(blocks_)) {
      if (std::optional<Block> longer = with_norm(block)) blocks_.push_back(std::move(*longer));
    }
    return std::move(blocks_);
  }

 private:
  using Form = BlockLayer::Form;
  using Layer = std::optional<BlockLayer>;

  void add_all(std::optional<Block> (BlockFinder::*pattern)(const Operation&) const) {
    for (const Operation& operation : graph_.operations) {
      if (std::optional<Block> block = (this->*pattern)(operation)) {
        taken_.insert(block->replaces.begin(), block->replaces.end());
        blocks_.push_back(std::move(*block));
      }
    }
  }

  /// The fast kernels move 8 channels at a time.
  static bool has_whole_packets(const Layer& layer) {
    return layer && layer->inputs % 8 == 0 && layer->outputs % 8 == 0;
  }

  Layer layer_of(const Operation* operation, Form form) const {
    return operation == nullptr || taken_.contains(operation->output)
               ? std::nullopt
               : BlockLayer::of(graph_, operation, form);
  }

  /// The layer that takes the tensor as its input, in rows of this `width`, and in no other way.
  Layer layer_after(TensorId tensor, std::int64_t width, Form form, const Operation* reader) const {
    const Layer layer = layer_of(reader, form);
    return layer && layer->input() == tensor && layer->residual != tensor && layer->inputs == width
               ? layer
               : std::nullopt;
  }

  Layer sole_layer_after(TensorId tensor, std::int64_t width, Form form = Form::linear) const {
    return layer_after(tensor, width, form, graph_.sole_reader(tensor));
  }

  Layer filter_of(const Operation& operation, std::int64_t most_stride) const {
    const Layer filter = layer_of(&operation, Form::depthwise);
    const bool fits = has_whole_packets(filter) && filter->only_activates() && filter->outputs <= 8192 &&
                      operation.window.size[0] <= 7 && operation.window.stride[0] <= most_stride;
    return fits ? filter : std::nullopt;
  }

  /// False if the layer's activation is none that a block can end with.
  static bool end_with(Block& block, const BlockLayer& last) {
    block.step.keys["filters"] = last.outputs;
    if (last.residual) block.step.keys["residual"] = true;
    if (last.activation != "none") block.step.keys["out_activation"] = last.activation;
    add_layer(block, last, "project");
    block.outputs.insert(block.outputs.begin(), {"y", last.output()});
    return last.activation == "none" || last.activation == "relu" || last.activation == "relu6";
  }

  /// The `prefix` begins the names of its weights.
  static void end_with_norm(Block& block, const BlockLayer& norm, const std::string& prefix) {
    if (const Json& keys = norm.operation->keys; keys.contains("epsilon"))
      block.step.keys["epsilon"] = keys["epsilon"];
    add_layer(block, norm, prefix + "scale", prefix + "bias");
    block.outputs = {{"y", norm.output()}};
  }

  // ---- The patterns

  std::optional<Block> patch_norm(const Operation& operation) const {
    const Layer stem = layer_of(&operation, Form::stem);
    if (!stem || !stem->only_activates() || stem->activation != "none") return std::nullopt;
    const Window& window = operation.window;
    const bool fits = window.size == Shape{4, 4} && window.stride == window.size &&
                      window.padding == Shape(4, 0) &&
                      operation.keys.at("width").get<std::int64_t>() % 4 == 0 && stem->outputs % 8 == 0 &&
                      stem->outputs >= 16 && stem->outputs <= 256;
    const Layer norm = sole_layer_after(stem->output(), stem->outputs, Form::layer_norm);
    if (!fits || !norm || norm->operation->has_epilogue()) return std::nullopt;

    Block block = begin_block(graph_, "patch_norm", *stem);
    add_image_keys(block, *stem);
    block.step.keys.update({{"patch_size", window.size[0]}, {"filters", stem->outputs}});
    add_layer(block, *stem, "patch");
    end_with_norm(block, *norm, "");
    return block;
  }

  std::optional<Block> depthwise_norm(const Operation& operation) const {
    const Layer filter = filter_of(operation, 1);
    if (!filter || filter->activation != "none" || filter->outputs < 16) return std::nullopt;
    const Layer norm = sole_layer_after(filter->output(), filter->outputs, Form::layer_norm);
    if (!norm || norm->operation->has_epilogue()) return std::nullopt;

    Block block = begin_block(graph_, "depthwise_norm", *filter);
    block.step.keys["channels"] = filter->outputs;
    add_filter_keys(block, *filter);
    add_layer(block, *filter, "depthwise");
    end_with_norm(block, *norm, "");
    return block;
  }

  std::optional<Block> inverted_residual(const Operation& operation) const {
    const Layer filter = filter_of(operation, 2);
    if (!filter) return std::nullopt;
    if (const Layer stem = stem_before(*filter)) {
      std::optional<Block> block = block_around(*filter, stem, /*is_stem=*/true);
      if (block && block->step.keys["filters"] <= 64) return block;
    }
    return block_around(*filter, expansion_before(*filter), /*is_stem=*/false);
  }

  std::optional<Block> block_around(const BlockLayer& filter, const Layer& expand, bool is_stem) const {
    const Operation& operation = *filter.operation;
    const BlockLayer& first = expand ? *expand : filter;
    Block block = begin_block(graph_, "inverted_residual", first);
    Json& keys = block.step.keys;
    keys["channels"] = first.inputs;
    add_filter_keys(block, filter);
    if (const Window& window = first.operation->window; is_stem) {
      add_image_keys(block, first);
      keys.update({{"stem_size", window.size[0]},
                   {"stem_stride", window.stride[0]},
                   {"stem_padding", shortest(window.padding)}});
    }
    keys.update(expand ? Json{{"hidden", filter.outputs}} : Json{{"expand", false}});
    keys["activation"] = filter.activation;
    if (expand) add_layer(block, *expand, "expand");
    add_layer(block, filter, "depthwise");
    if (graph_.sole_reader(filter.output()) == nullptr && !add_excitation(block, filter)) return std::nullopt;

    const Layer project = sole_layer_after(block.replaces.back(), filter.outputs);
    if (!has_whole_packets(project) || !project->scale.empty()) return std::nullopt;
    const bool keeps_shape = !is_stem && keys["height"] == operation.window.places(0, keys["height"]) &&
                             keys["width"] == operation.window.places(1, keys["width"]) &&
                             project->outputs == first.inputs;
    if (project->residual && (project->residual != first.input() || !keeps_shape)) return std::nullopt;
    return end_with(block, *project) ? std::optional(block) : std::nullopt;
  }

  /// The layer that makes the filter's input and nothing else, with the filter's activation.
  Layer layer_before(const BlockLayer& filter, Form form) const {
    const Layer layer = layer_of(graph_.maker(filter.input()), form);
    const bool fits = layer && graph_.sole_reader(filter.input()) != nullptr && layer->only_activates() &&
                      layer->activation == filter.activation && layer->outputs == filter.inputs;
    return fits ? layer : std::nullopt;
  }

  Layer expansion_before(const BlockLayer& filter) const {
    const Layer expand = layer_before(filter, Form::linear);
    return has_whole_packets(expand) && expand->inputs <= 320 ? expand : std::nullopt;
  }

  Layer stem_before(const BlockLayer& filter) const {
    const Layer stem = layer_before(filter, Form::stem);
    if (!stem || filter.operation->window.size[0] != 3 || filter.outputs > 128) return std::nullopt;
    // A reshape between the two would give the filter other images.
    const Json &before = stem->operation->keys, &after = filter.operation->keys;
    const Window& window = stem->operation->window;
    const bool fits = window.size[0] <= 4 && window.stride[0] <= 2 &&
                      before.at("batch") == after.at("batch") &&
                      after.at("width") == window.places(1, before.at("width"));
    return fits ? stem : std::nullopt;
  }

  /// Adds the steps from the filter's mean to the product with the gates. False if there are none.
  bool add_excitation(Block& block, const BlockLayer& filter) const {
    const std::vector<const Operation*> readers = graph_.readers(filter.output());
    if (readers.size() != 2 || graph_.is_output(filter.output()) || !is_mean(*readers[0])) return false;
    const Json& keys = readers[0]->keys;
    return keys.at("batch") == filter.operation->keys.at("batch") && keys.at("channels") == filter.outputs &&
           add_gating(block, *readers[0]);
  }

  /// Adds a `mean`, the layers that turn it into gates, and their product with the mean's input.
  bool add_gating(Block& block, const Operation& mean) const {
    const std::int64_t channels = mean.keys.at("channels");
    block.replaces.push_back(mean.output);
    if (!add_gate_mlp(block, channels) && !add_gate_layers(block, channels)) return false;
    const TensorId gates = block.replaces.back();
    const Operation* product = graph_.sole_reader(gates);
    if (product == nullptr || !is_gating(*product, mean.inputs[0].tensor, channels, gates)) return false;
    block.replaces.push_back(product->output);
    const Json& keys = block.step.keys;
    return keys["squeeze"] <= 256 &&
           (keys["gate_activation"] == "sigmoid" || keys["gate_activation"] == "hardsigmoid");
  }

  /// The two layers between the means and the gates, if they have become one step.
  bool add_gate_mlp(Block& block, std::int64_t channels) const {
    const Operation* mlp = graph_.sole_reader(block.replaces.back());
    if (mlp == nullptr || !mlp->keys.contains("widths")) return false;
    const Shape widths = mlp->keys["widths"];
    if (widths != Shape{channels, widths[1], channels} || !mlp->formula.is_activation() ||
        mlp->formula.operations() != 1 || graph_.tensors[mlp->output].dtype != block.step.keys["dtype"])
      return false;
    block.step.keys.update({{"squeeze", widths[1]},
                            {"squeeze_activation", mlp->keys["activation"]},
                            {"gate_activation", mlp->formula.op}});
    for (const auto& [buffer, own_name] :
         {std::pair{"squeeze_w", "w0"}, {"squeeze_bias", "b0"}, {"excite_w", "w1"}, {"excite_bias", "b1"}})
      block.shared.push_back({buffer, mlp->output, own_name});
    block.replaces.push_back(mlp->output);
    return true;
  }

  bool add_gate_layers(Block& block, std::int64_t channels) const {
    const Layer squeeze = sole_layer_after(block.replaces.back(), channels);
    const Layer excite = squeeze ? sole_layer_after(squeeze->output(), squeeze->outputs) : std::nullopt;
    if (!squeeze || !excite || !squeeze->only_activates() || !excite->only_activates() ||
        excite->outputs != channels)
      return false;
    block.step.keys.update({{"squeeze", squeeze->outputs},
                            {"squeeze_activation", squeeze->activation},
                            {"gate_activation", excite->activation}});
    add_layer(block, *squeeze, "squeeze");
    add_layer(block, *excite, "excite");
    return true;
  }

  /// Whether the operation averages each channel of each image.
  static bool is_mean(const Operation& pool) {
    const Json& keys = pool.keys;
    return pool.kind == Kind::pool && keys.at("kind") == "average" && keys.at("size") == "global" &&
           keys.at("layout") == "nhwc";
  }

  /// Whether the operation multiplies each of the `channels` of each image of `x` by its gate.
  bool is_gating(const Operation& product, TensorId x, std::int64_t channels, TensorId gates) const {
    const Formula a = Formula::input(0), b = Formula::input(1);
    if (product.inputs.size() != 2 || (product.formula != a * b && product.formula != b * a) ||
        !contains(product.inputs, x, &Use::tensor) || !reads_in_order(graph_, product, x))
      return false;
    const std::int64_t images = graph_.count(gates) / channels;
    const std::optional<View> walk =
        find_in(product.inputs, gates, &Use::tensor)
            ->view.along({images, graph_.count(x) / channels / images, channels}, {0, 2});
    return walk && walk->is_dense(graph_.count(gates));
  }

  std::optional<Block> squeeze_excite(const Operation& mean) const {
    if (!is_mean(mean) || taken_.contains(mean.output) || mean.has_epilogue()) return std::nullopt;
    const TensorId x = mean.inputs[0].tensor;
    const std::string& dtype = graph_.tensors[x].dtype;
    const std::int64_t channels = mean.keys.at("channels");
    if ((dtype != "f16" && dtype != "bf16") || channels % 8 != 0 || channels > 8192) return std::nullopt;
    Block block = {.step = {"squeeze_excite", {{"dtype", dtype}}, {{"x", x}}}};
    for (const char* key : {"batch", "channels", "height", "width"}) block.step.keys[key] = mean.keys.at(key);
    if (!add_gating(block, mean) || graph_.tensors[block.replaces.back()].dtype != dtype) return std::nullopt;
    block.outputs = {{"y", block.replaces.back()}};
    return block;
  }

  std::optional<Block> linear_pair(const Operation& operation) const {
    const Layer expand = layer_of(&operation, Form::linear);
    if (!has_whole_packets(expand) || !expand->scale.empty() || expand->inputs > 512) return std::nullopt;
    const TensorId hidden = expand->output();
    // A block runs in the place of its last step, so any other readers must come after that one.
    const std::vector<const Operation*> readers = graph_.readers(hidden);
    const Layer project =
        layer_after(hidden, expand->outputs, Form::linear, readers.empty() ? nullptr : readers[0]);
    if (!has_whole_packets(project) || project->outputs > 256 || expand->outputs > 16384 ||
        expand->outputs <= std::max(expand->inputs, project->outputs))
      return std::nullopt;

    Block block = begin_block(graph_, "linear_pair", *expand);
    Step& step = block.step;
    step.keys.update({{"batch", expand->rows},
                      {"channels", expand->inputs},
                      {"hidden", expand->outputs},
                      {"activation", expand->activation}});
    if (expand->residual) {
      step.keys["skip"] = true;
      step.inputs.push_back({"skip", *expand->residual});
    }
    if (graph_.sole_reader(hidden) == nullptr) {
      step.keys["keep_hidden"] = true;
      block.outputs.push_back({"h", hidden});
    }
    if (!project->scale.empty()) {
      step.keys["scale"] = true;
      step.weights.push_back({"scale", "f32", {{project->outputs}, project->scale}});
    }
    if (project->residual) step.inputs.push_back({"residual", *project->residual});
    add_layer(block, *expand, "expand");
    return end_with(block, *project) ? std::optional(block) : std::nullopt;
  }

  /// A linear pair that ends with the norm after it. It is a rival of the `pair`, which has more kernels.
  std::optional<Block> with_norm(const Block& pair) const {
    const Json& keys = pair.step.keys;
    if (pair.step.plugin != "linear_pair" || keys.contains("out_activation") || keys["filters"] < 16 ||
        keys.contains("keep_hidden"))
      return std::nullopt;
    const Layer norm = sole_layer_after(pair.replaces.back(), keys["filters"], Form::layer_norm);
    if (!norm || norm->operation->has_epilogue()) return std::nullopt;
    Block block = pair;
    block.step.keys["norm"] = true;
    end_with_norm(block, *norm, "norm_");
    return block;
  }

  const Graph& graph_;
  std::vector<Block> blocks_;
  std::set<TensorId> taken_;  ///< The outputs of the steps that those replace.
};

}  // namespace

std::vector<Block> find_blocks(const Graph& graph, const Choices& choices) {
  return BlockFinder(graph).find(choices);
}

}  // namespace tilesmith::importing::graph
