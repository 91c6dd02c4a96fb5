#include "models/translate/translate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/lists.hpp"
#include "models/layer_list.hpp"
#include "models/translate/translator.hpp"

namespace tilesmith::importing {
namespace {

const Rules& all_rules() {
  static const Rules all = [] {
    Rules rules = elementwise_rules();
    rules.merge(copy_rules());
    rules.merge(layer_rules());
    rules.merge(attention_rules());
    return rules;
  }();
  return all;
}

/// Whether f32 gives a node's result exactly, while its integers stay within 2^24.
bool is_exact_on_integers(const Node& node, const Tensor& output) {
  static const std::set<std::string> exact{
      "Add",  "Sub",      "Mul",    "Neg",   "Abs",    "Sign", "Min",    "Max",      "Clip",          "Where",
      "Cast", "CastLike", "CumSum", "Trilu", "Concat", "Pad",  "Gather", "GatherND", "GatherElements"};
  return (output.other_type == "i32" || output.other_type == "i64") && exact.contains(node.op);
}

/// The inputs whose values count. The network's `past_length` stands for a grouped attention's two lengths.
std::vector<std::string> inputs_read(const Node& node) {
  std::vector<std::string> names = node.inputs;
  if (node.op == "com.microsoft.GroupQueryAttention" && names.size() > 6) names[5] = names[6] = "";
  return names;
}

class ModelTranslator {
 public:
  ModelTranslator(const Items& items, const std::string& dtype)
      : items_(items), network_(items.network()), dtype_(dtype) {}

  Translation run() && {
    find_needed();
    find_angles();
    for (const std::string& name : network_.inputs())
      attempt(name, "input", {name}, [&] { add_input(name); });
    if (items_.past() > 0) {
      graph::Graph& graph = builder_.graph();
      graph.inputs.push_back({"past_length", graph.past.emplace(graph.add({{}, "i32"})), {1}, "i32"});
    }
    for (const Node& node : network_.nodes()) {
      if (is_needed(node) && !done_.contains(&node))
        attempt(node.title(), node.op, node.outputs, [&] { add_node(node); });
    }
    for (const std::string& name : network_.outputs()) attempt(name, "output", {}, [&] { add_output(name); });
    refuse_huge_products();
    result_.graph = std::move(builder_.graph());
    return std::move(result_);
  }

 private:
  bool is_known(const std::string& name) const {
    return network_.is_constant(name) || items_.is_folded(name);
  }

  bool is_needed(const Node& node) const {
    return std::ranges::any_of(
        node.outputs, [&](const std::string& name) { return needed_.contains(name) && !is_known(name); });
  }

  void find_needed() {
    needed_.insert(network_.outputs().begin(), network_.outputs().end());
    for (std::size_t place = network_.nodes().size(); place-- > 0;) {
      const Node& node = network_.nodes()[place];
      if (is_needed(node)) std::ranges::copy(inputs_read(node), std::inserter(needed_, needed_.end()));
      needed_.erase("");
    }
  }

  /// Finds the tensors between the tokens' positions and a sine or cosine. A narrow type would lose the
  /// angle.
  void find_angles() {
    std::set<std::string> counted;
    for (const std::string& name : network_.inputs()) {
      if (const std::string& type = network_.tensor(name).other_type; type == "i32" || type == "i64")
        counted.insert(name);
    }
    const auto is_counted = [&](const std::string& name) {
      return counted.contains(name) || !network_.varies(name) || items_.is_folded(name);
    };
    for (const Node& node : network_.nodes()) {
      if (node.op != "Gather" && std::ranges::all_of(node.inputs, is_counted)) counted.insert(node.output());
    }
    for (std::size_t place = network_.nodes().size(); place-- > 0;) {
      const Node& node = network_.nodes()[place];
      if (node.op != "Sin" && node.op != "Cos" && !angles_.contains(node.output())) continue;
      for (const std::string& name : node.inputs) {
        if (counted.contains(name)) angles_.insert(name);
      }
    }
  }

  /// The network stands for every number of tokens in the cache, so none may be built into it.
  void require_any_past(const Node& node) const {
    static const std::set<std::string> read_first{"Reshape", "Unsqueeze", "Squeeze", "Expand", "Transpose"};
    static const Rules elementwise = elementwise_rules();
    if (items_.past() == 0 || items_.has_past_axis(node.output())) return;
    const std::vector<std::string> inputs = inputs_read(node);
    for (std::size_t place = 0; place < inputs.size(); ++place) {
      const std::string& name = inputs[place];
      const bool is_data = elementwise.contains(node.op) || node.op == "Gather" || node.op == "Concat" ||
                           node.op == "MatMul" || node.op.ends_with("RotaryEmbedding") ||
                           (place == 0 && read_first.contains(node.op));
      if (items_.is_folded(name) && items_.counts_past(name) && !is_data)
        throw LeftAlone(
            fmt::format("'{}' changes with the tokens in the cache, and must be a constant here", name));
      const bool looks_up = node.op == "Gather" && place == 0 && !items_.is_folded(node.input(1));
      if (items_.has_past_axis(name) && !looks_up && node.op != "MatMul" && !node.op.ends_with("Attention"))
        throw LeftAlone(
            fmt::format("it works along the cached tokens of '{}', which only an attention can", name));
    }
  }

  void refuse_huge_products() {
    graph::Graph& graph = builder_.graph();
    for (const Node& node : network_.nodes()) {
      // What a node would have read is needed too. The graph is of no use then anyway.
      for (const std::string& name : node.inputs) {
        if (lost_.contains(node.output()) && tensors_.contains(name))
          graph.outputs.push_back({name, tensors_[name]});
      }
    }
    graph.remove_unused();
    for (const auto& [node, product] : huge_products_) {
      if (graph.maker(product) != nullptr)
        result_.uncovered.push_back({node->title(), node->op, kHugeProduct});
    }
  }

  /// After a failure, stand-ins take the place of the `results`, so that the later nodes are judged too.
  void attempt(const std::string& name, const std::string& op, const std::vector<std::string>& results,
               const std::function<void()>& action) {
    try {
      action();
    } catch (const LeftAlone& reason) {
      if (!is_consequence_) result_.uncovered.push_back({name, op, reason.what()});
      for (const std::string& result : results) {
        lost_.insert(result);
        if (network_.tensor(result).shape)
          tensors_[result] = builder_.graph().add({item_or_whole(result), "f32"});
      }
    }
    is_consequence_ = false;
  }

  Shape item_or_whole(const std::string& name) const try {
    return items_.shape(name);
  } catch (const LeftAlone&) {
    return *network_.tensor(name).shape;
  }

  /// The caller's tensors have the batch first. Without a batch, a first axis of 1 counts as one.
  graph::Port port_of(const std::string& name) const {
    const Tensor& tensor = network_.tensor(name);
    graph::Port port{name, 0, items_.shape(name), tensor.dtype.empty() ? tensor.other_type : tensor.dtype};
    const std::optional<std::size_t> axis = items_.batch_axis(name);
    if (items_.has_batch() && (!axis || count_of(port.shape, 0, *axis) != 1))
      throw LeftAlone("its first axis is not the batch; export the model with a batch of 1");
    if (count_of(port.shape) == 0) throw LeftAlone("it is empty");
    port.has_batch_axis = items_.has_batch() || (!port.shape.empty() && port.shape[0] == 1);
    if (!port.shape.empty() && port.shape[0] == 1) port.shape.erase(port.shape.begin());
    if (port.shape.empty()) port.shape = {1};
    port.has_past_axis = items_.has_past_axis(name);
    return port;
  }

  void add_input(const std::string& name) {
    if (!needed_.contains(name)) return;
    graph::Port port = port_of(name);
    if (port.dtype.empty()) throw LeftAlone("it is not of f32, f16, bf16, bool, u8, i8, i32 or i64");
    const bool is_boolean = port.dtype == "bool";
    if (is_boolean) port.dtype = "u8";
    port.tensor = tensors_[name] = builder_.graph().add({items_.shape(name), port.dtype});
    builder_.graph().inputs.push_back(port);
    if (!is_boolean) return;
    begin({.name = name, .op = "input"}, name);
    tensors_[name] = builder_.pointwise(graph::call("!=", Formula::input(0), 0), {port.tensor});
  }

  void add_output(const std::string& name) {
    if (lost_.contains(name) || contains(builder_.graph().outputs, name, &graph::Port::name)) return;
    usable_shape(network_, name);
    graph::Port port = port_of(name);
    if (network_.tensor(name).dtype.empty()) throw LeftAlone("it is not of f32, f16 or bf16");
    port.tensor = Translator(items_, builder_, tensors_, Node()).tensor(name);
    builder_.graph().outputs.push_back(port);
  }

  void begin(const Node& node, const std::string& output) {
    const std::string& own = network_.tensor(output).dtype;
    const bool is_integer = own.empty() && network_.tensor(output).other_type != "bool";
    std::set<std::string> none;
    builder_.begin(site_name(node, none), angles_.contains(output)         ? "f32"
                                          : !dtype_.empty() && !is_integer ? dtype_
                                          : own.empty()                    ? "f32"
                                                                           : own);
  }

  /// True if `node` begins an activation that a layer knows by name, however it is written.
  bool add_activation(const Node& node) {
    for (const std::string& name : node.inputs) {
      if (!tensors_.contains(name) || network_.tensor(name).dtype.empty() || network_.readers(name).empty() ||
          *network_.readers(name).begin() != &node)
        continue;
      std::map<const Node*, std::string> refused;
      const std::optional<ActivationMatch> match = match_activation(network_, name, refused);
      if (!match) continue;
      begin(node, match->output);
      tensors_[match->output] =
          builder_.pointwise(graph::call(match->name, Formula::input(0)), {tensors_[name]});
      done_.insert(match->nodes.begin(), match->nodes.end());
      return true;
    }
    return false;
  }

  void add_node(const Node& node) {
    const auto rule = all_rules().find(node.op);
    if (rule == all_rules().end()) {
      throw LeftAlone(node.op.find("uantize") != std::string::npos
                          ? "only the quantized weights of MatMulNBits are imported"
                      : node.captures.empty() ? "no plugin has this operator"
                                              : "a network has no branches or loops");
    }
    // A stand-in has no values, and may have no shape.
    is_consequence_ = std::ranges::any_of(node.inputs, [&](const std::string& name) {
      return lost_.contains(name) &&
             (!tensors_.contains(name) || network_.tensor(name).dtype.empty() || !network_.varies(name));
    });
    if (!node.fault.empty()) throw LeftAlone(node.fault);
    if (network_.opset() < 7) throw LeftAlone("its opset is older than 7; export the model with a later one");
    for (const std::string& name : node.outputs) {
      if (needed_.contains(name) &&
          (count_of(items_.shape(name)) == 0 || count_of(items_.shape(name)) > std::int64_t{1} << 40))
        throw LeftAlone(fmt::format("'{}' is empty, or too large", name));
    }
    require_any_past(node);
    if (add_activation(node)) return;
    begin(node, node.output());
    Translator translator(items_, builder_, tensors_, node);
    const std::size_t first = builder_.graph().operations.size();
    translator.define(node.output(), rule->second(translator));
    if (translator.huge_product) huge_products_[&node] = *translator.huge_product;
    const Tensor& output = network_.tensor(node.output());
    const bool only_moves =
        std::ranges::all_of(builder_.graph().operations.begin() + static_cast<std::ptrdiff_t>(first),
                            builder_.graph().operations.end(),
                            [](const graph::Operation& each) { return each.kind == graph::Kind::view; });
    if (output.dtype.empty() && output.other_type != "bool" && !is_exact_on_integers(node, output) &&
        (!only_moves ||
         (builder_.values(tensors_[node.output()]) != nullptr && !copy_rules().contains(node.op))))
      throw LeftAlone("it gives integers or doubles, and the plugins compute in f32");
    for (const std::string& name : node.outputs) {
      if (needed_.contains(name) && !tensors_.contains(name))
        throw LeftAlone(fmt::format("no plugin gives its output '{}'", name));
    }
  }

  const Items& items_;
  const Network& network_;
  const std::string& dtype_;
  graph::Builder builder_;
  std::map<std::string, TensorId> tensors_;
  std::set<std::string> needed_, lost_, angles_;
  std::set<const Node*> done_;
  std::map<const Node*, TensorId> huge_products_;
  bool is_consequence_ = false;  ///< Whether the node at hand may fail only because an earlier one did.
  Translation result_;
};

}  // namespace

Translation translate(const Items& items, const std::string& dtype) {
  return ModelTranslator(items, dtype).run();
}

}  // namespace tilesmith::importing
