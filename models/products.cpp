#include <algorithm>
#include <numeric>

#include "models/site.hpp"

namespace tilesmith::importing {
namespace {

/// One side of a product, as matrices.
struct Factor {
  std::string tensor;
  Shape batch;
  std::int64_t rows = 1, columns = 1;  ///< As the product sees them.
  bool transposed = false;             ///< In memory.
};

Factor factor_of(const Network& network, Site& site, std::size_t place) {
  const Node& node = *site.head;
  Factor factor{.tensor = node.input(place),
                .transposed = node.number(place == 0 ? "transA" : "transB", 0) != 0};
  const Shape& shape = usable_shape(network, factor.tensor);
  if (shape.empty()) throw LeftAlone("one of its factors is a scalar");
  if (shape.size() == 1) {
    (place == 0 ? factor.columns : factor.rows) = shape[0];
    return factor;
  }
  factor.batch.assign(shape.begin(), shape.end() - 2);
  factor.rows = shape[shape.size() - (factor.transposed ? 1 : 2)];
  factor.columns = shape[shape.size() - (factor.transposed ? 2 : 1)];

  const Node* maker = network.maker(factor.tensor);
  if (maker == nullptr || maker->op != "Transpose" || !maker->fault.empty() ||
      network.is_constant(factor.tensor) || network.sole_reader(factor.tensor) != &node ||
      node.input(0) == node.input(1))
    return factor;
  // Transposed matrices cannot be stacked into one, which a single B needs. The rank decides, so that the
  // same nodes are fused at every batch.
  const bool b_is_single =
      usable_shape(network, node.input(1)).size() < 3 || network.is_constant(node.input(1));
  if (place == 0 && b_is_single && shape.size() > 2) return factor;
  Shape swap(shape.size());
  std::iota(swap.begin(), swap.end(), 0);
  std::iter_swap(swap.end() - 1, swap.end() - 2);
  if (transpose_order(*maker, shape.size()) != swap) return factor;
  site.fused[maker] = "layout";
  factor.tensor = maker->input(0);
  factor.transposed = !factor.transposed;
  return factor;
}

/// A Gemm's C. Runtimes do not read it if beta is 0, so that it may hold anything.
std::string addend_of(const Node& node) {
  return node.number("beta", 1) == 0 ? "" : node.input(2);
}

/// A Gemm's alpha and beta are folded in.
Affine linear_weights(const Network& network, const Node& node, const Factor& b) {
  Array stored{{b.columns, b.rows}, network.constant(b.tensor).values};
  if (!b.transposed) stored = Array{{b.rows, b.columns}, std::move(stored.values)}.transposed({1, 0});
  for (float& weight : stored.values) weight *= static_cast<float>(node.number("alpha", 1));
  const std::vector<float> c =
      addend_of(node).empty() ? std::vector<float>{0} : network.constant(addend_of(node)).values;
  std::vector<float> bias(b.columns);
  for (std::size_t i = 0; i < bias.size(); ++i)
    bias[i] = c[i % c.size()] * static_cast<float>(node.number("beta", 1));
  return {std::move(stored), bias};
}

void require_plain_gemm(const Network& network, const Node& node, const Factor& b, bool has_weights) {
  const std::string c = addend_of(node);
  if (!has_weights && (!c.empty() || node.number("alpha", 1) != 1))
    throw LeftAlone("it has an alpha or a C, but no stored weights to fold them into");
  if (c.empty()) return;
  const Shape& shape = usable_shape(network, c);
  if (!network.is_constant(c) ||
      (count_of(shape) != 1 && (count_of(shape) != b.columns || shape.back() != b.columns)))
    throw LeftAlone("its C is more than a bias");
}

bool is_linear(const Site& site) {
  return site.plugin == "gemm" && !site.weights.empty() && !site.fixed_weights &&
         site.keys.at("layout") == "nt";
}

/// Gives the last layer's activation back to the network, as an `mlp` has none there.
void unfuse_activation(const Network& network, Site& site) {
  const std::string activation = site.keys.value("activation", "none");
  for (auto each = site.fused.rbegin(); each != site.fused.rend(); ++each) {
    if (each->second != activation) continue;
    site.refused[each->first] = "an mlp has no activation after its last layer";
    for (const std::string& input : each->first->inputs)
      site.output = network.is_constant(input) || input.empty() ? site.output : input;
  }
  std::erase_if(site.fused, [&](const auto& each) { return each.second == activation; });
}

Site mlp_of(const Network& network, std::vector<Site> run) {
  unfuse_activation(network, run.back());
  const Json first = run.front().keys;
  Site mlp{
      "mlp",
      {{"batch", first["m"]}, {"widths", {first["k"]}}, {"bias", false}, {"activation", first["activation"]}},
      run.front().inputs,
      run.back().output,
      run.front().head};
  for (Site& site : run) {
    mlp.keys["widths"].push_back(site.keys["n"]);
    if (site.keys.contains("bias")) mlp.keys["bias"] = true;
    if (site.head != mlp.head) mlp.fused[site.head] = "a later layer of the mlp";
    mlp.fused.merge(site.fused);
    mlp.refused.merge(site.refused);
    mlp.weights.push_back(site.weights.front());
  }
  return mlp;
}

}  // namespace

Site product_site(const Network& network, const Node& node) {
  Site site{.plugin = "gemm", .output = node.output(), .head = &node};
  const Factor a = factor_of(network, site, 0), b = factor_of(network, site, 1);
  if (a.columns != b.rows) throw LeftAlone("its factors do not fit each other");
  // A single B serves all of A's matrices as further rows.
  const bool stacks = count_of(b.batch) == 1 && (!a.transposed || count_of(a.batch) == 1);
  const auto without_ones = [](Shape shape) {
    return Shape(std::ranges::find_if(shape, [](std::int64_t side) { return side != 1; }), shape.end());
  };
  if (!stacks && without_ones(a.batch) != without_ones(b.batch))
    throw LeftAlone("it broadcasts one factor over the other's batch");
  const bool has_weights = stacks && network.is_constant(b.tensor);
  require_plain_gemm(network, node, b, has_weights);

  const std::string layout{a.transposed ? 't' : 'n', b.transposed || has_weights ? 't' : 'n'};
  site.keys = {{"layout", layout},
               {"m", stacks ? a.rows * count_of(a.batch) : a.rows},
               {"n", b.columns},
               {"k", b.rows}};
  if (!stacks) site.keys["batch_count"] = count_of(b.batch);
  if (!addend_of(node).empty()) site.keys["bias"] = true;
  site.inputs = {a.tensor};
  if (has_weights) {
    site.weights.emplace_back([&network, &node, b] { return linear_weights(network, node, b); });
  } else {
    site.inputs.push_back(b.tensor);
  }
  const std::size_t rank = usable_shape(network, site.output).size();
  const bool has_columns = network.tensor(node.input(1)).shape->size() > 1;
  fuse_epilogue(network, site, has_columns ? rank - 1 : rank);
  return site;
}

void join_mlps(const Network& network, std::vector<Site>& sites) {
  std::map<const Node*, const Site*> by_head;
  for (const Site& site : sites) by_head[site.head] = &site;
  const auto activation = [](const Site& site) { return site.keys.value("activation", "none"); };
  const auto next_of = [&](const Site& site) -> const Site* {
    const auto next = by_head.find(network.sole_reader(site.output));
    return next != by_head.end() && is_linear(*next->second) && next->second->inputs.front() == site.output &&
                   next->second->keys["k"] == site.keys["n"]
               ? next->second
               : nullptr;
  };
  std::vector<Site> joined;
  std::set<const Node*> taken;
  for (const Site& first : sites) {
    if (taken.contains(first.head)) continue;
    std::vector<Site> run{first};
    const bool may_start = is_linear(first) && activation(first) != "none";
    while (may_start && activation(run.back()) == activation(first) && next_of(run.back()) != nullptr)
      run.push_back(*next_of(run.back()));
    // A run that keeps its activation to the end leaves no node behind as single layers.
    if (activation(run.back()) == activation(first)) run.resize(1);
    for (const Site& site : run) taken.insert(site.head);
    joined.push_back(run.size() > 1 ? mlp_of(network, std::move(run)) : first);
  }
  sites = std::move(joined);
}

}  // namespace tilesmith::importing
