#include "models/quantised.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace tilesmith::importing {
namespace {

/// A MatMulNBits node, with the names of its inputs. One that is left out is empty.
struct NBitsNode {
  std::int64_t k, n, bits, group_size;
  std::string codes, scales, zeros, g_idx, bias;

  explicit NBitsNode(const Node& node)
      : k(whole(node, "K", 0)),
        n(whole(node, "N", 0)),
        bits(whole(node, "bits", 4)),
        group_size(whole(node, "block_size", 0)),
        codes(node.input(1)),
        scales(node.input(2)),
        zeros(node.input(3)),
        g_idx(node.input(4)),
        bias(node.input(5)) {}

  std::int64_t groups() const { return (k + group_size - 1) / group_size; }
  Shape code_shape() const { return {n, groups(), group_size * bits / 8}; }
  Shape packed_zero_shape() const { return {n, (groups() * bits + 7) / 8}; }

 private:
  static std::int64_t whole(const Node& node, const char* name, double fallback) {
    const double number = node.number(name, fallback);
    if (!(number >= 1 && number <= 1 << 22))
      throw LeftAlone(fmt::format("its {} is missing, or is not between 1 and 2^22", name));
    return static_cast<std::int64_t>(number);
  }
};

/// An empty `type` stands for f32, f16 or bf16. Older exporters flatten these inputs, or some of their axes.
void require_stored(const Network& network, const std::string& name, const char* role,
                    const std::string& type, const Shape& shape) {
  const Tensor& tensor = network.tensor(name);
  if (type.empty() ? !network.is_constant(name) : !tensor.is_stored || tensor.other_type != type) {
    throw LeftAlone(fmt::format("its {} must be stored in the model, as {}", role,
                                type.empty() ? "f32, f16 or bf16" : type));
  }
  const Shape& own = *tensor.shape;
  if (count_of(own) != count_of(shape) || (own.size() > 1 && own[0] != shape[0] && own[0] != count_of(own)))
    throw LeftAlone(fmt::format("the shape of its {} does not fit its K, N, bits and block_size", role));
}

bool has_packed_zeros(const Network& network, const NBitsNode& product) {
  return network.tensor(product.zeros).other_type == "u8";
}

/// Empty if the groups lie in order anyway.
std::vector<float> needed_g_idx(const Network& network, const NBitsNode& product) {
  if (product.g_idx.empty()) return {};
  const std::vector<float> groups = network.constant(product.g_idx).values;
  bool is_in_order = true;
  for (std::int64_t term = 0; term < product.k; ++term) {
    const auto group = static_cast<std::int64_t>(groups[term]);
    if (group < 0 || group >= product.groups())
      throw LeftAlone("its g_idx names a block that it does not have");
    is_in_order = is_in_order && group == term / product.group_size;
  }
  return is_in_order ? std::vector<float>() : groups;
}

}  // namespace

Json quantised_keys(const Network& network, const Node& node) {
  static const std::set<std::string> known{
      "K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"};
  for (const auto& [name, numbers] : node.numbers) {
    if (!known.contains(name)) throw LeftAlone(fmt::format("its attribute '{}' is not supported", name));
  }
  if (node.number("weight_prepacked", 0) != 0)
    throw LeftAlone("its weights are prepacked for one runtime; export the model without weight_prepacked");
  const NBitsNode product(node);
  if (product.bits != 4 && product.bits != 8)
    throw LeftAlone(fmt::format("its weights have {} bits, and gemm takes 4 or 8", product.bits));
  if (product.group_size < 16 || !std::has_single_bit(static_cast<std::uint64_t>(product.group_size)))
    throw LeftAlone("its block_size is not a power of two from 16 on");
  const Shape& a = usable_shape(network, node.input(0));
  if (a.empty() || a.back() != product.k) throw LeftAlone("its input does not have K columns");

  Json keys{{"n", product.n},
            {"k", product.k},
            {"weight_dtype", fmt::format("int{}", product.bits)},
            {"group_size", product.group_size}};
  require_stored(network, product.codes, "B", "u8", product.code_shape());
  require_stored(network, product.scales, "scales", "", {product.n, product.groups()});
  if (product.zeros.empty()) {
    keys["zero_points"] = "none";
  } else if (has_packed_zeros(network, product)) {
    require_stored(network, product.zeros, "zero points", "u8", product.packed_zero_shape());
  } else {
    require_stored(network, product.zeros, "zero points", "", {product.n, product.groups()});
    keys["zero_points"] = "floating";
  }
  if (!product.g_idx.empty()) require_stored(network, product.g_idx, "g_idx", "i32", {product.k});
  if (!needed_g_idx(network, product).empty()) keys["g_idx"] = true;
  if (!product.bias.empty()) require_stored(network, product.bias, "bias", "", {product.n});
  return keys;
}

Affine quantised_affine(const Network& network, const Node& node) {
  const NBitsNode product(node);
  return {{{product.n, product.groups()}, network.constant(product.scales).values},
          product.bias.empty() ? std::vector<float>() : network.constant(product.bias).values};
}

std::vector<FixedWeights> quantised_codes(const Network& network, const Node& node) {
  const NBitsNode product(node);
  std::vector<FixedWeights> buffers;
  buffers.push_back({"b", "u8", {product.code_shape(), network.constant(product.codes).values}});
  if (!product.zeros.empty()) {
    const bool is_packed = has_packed_zeros(network, product);
    buffers.push_back({"zeros",
                       is_packed ? "u8" : "",
                       {is_packed ? product.packed_zero_shape() : Shape{product.n, product.groups()},
                        network.constant(product.zeros).values}});
  }
  if (std::vector<float> groups = needed_g_idx(network, product); !groups.empty())
    buffers.push_back({"g_idx", "i32", {{product.k}, std::move(groups)}});
  return buffers;
}

Site quantised_site(const Network& network, const Node& node) {
  const Json keys = quantised_keys(network, node);
  const Shape& a = usable_shape(network, node.input(0));
  Site site{"gemm", {{"m", count_of(a) / a.back()}}, {node.input(0)}, node.output(), &node};
  site.keys.update(keys);
  if (!NBitsNode(node).bias.empty()) site.keys["bias"] = true;
  site.weights.emplace_back([&network, &node] {
    Affine affine = quantised_affine(network, node);
    affine.bias.resize(affine.weights.shape[0]);
    return affine;
  });
  site.fixed_weights = [&network, &node] { return quantised_codes(network, node); };
  fuse_epilogue(network, site, a.size() - 1);
  return site;
}

}  // namespace tilesmith::importing
