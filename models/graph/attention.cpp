#include "models/graph/attention.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilesmith::importing::graph {
namespace {

// The plugin's limits.
constexpr std::int64_t kLargestHead = 512, kHeadPacket = 8;
constexpr double kLeastScale = 1e-5, kMostScale = 1e3;

/// How many matrices in a row lie between one row of the first and its next, as the heads of a token do.
std::int64_t interleaved_matrices(const Use& use, const Shape& sides) {
  const auto walks = use.view.cut(sides);
  if (!walks || sides[1] == 1) return 1;
  const View &matrices = walks->at(0), &rows = walks->at(1);
  std::int64_t count = 1;
  for (std::size_t axis = matrices.shape.size();
       axis-- > 0 && std::abs(matrices.strides[axis]) < std::abs(rows.strides.back());)
    count *= matrices.shape[axis];
  return count;
}

/// How many matrices in a row are the same one.
std::int64_t repeated_matrices(const Use& use, const Shape& sides) {
  const auto walks = use.view.cut(sides);
  return walks && sides[0] > 1 && walks->front().strides.back() == 0 ? walks->front().shape.back() : 1;
}

}  // namespace

std::optional<TensorId> add_attention(Builder& build, Attention attention) {
  const auto& [q, k, v, matrices, own_heads, length, key_length, key_size, value_size, scale, is_causal,
               bias] = attention;
  const Graph& graph = build.graph();
  for (Use* factor : {&attention.q, &attention.k})
    *factor = graph.source(*factor, [&](double by) { return by > 0 && (attention.scale *= by, true); });
  attention.v = graph.source(v, [](double by) { return by == 1; });
  // Zeros fill the narrower heads, and those that the fast kernels could not take. A cache has no room for
  // them.
  const std::int64_t packet = build.dtype() == "f32" || graph.past ? 1 : kHeadPacket;
  const std::int64_t head_size = (std::max(key_size, value_size) + packet - 1) / packet * packet;
  if (head_size > kLargestHead || !(scale > kLeastScale && scale < kMostScale)) return std::nullopt;

  // The plugin keeps a token's heads together. Heads that a caller gives apart can stay so, as more items.
  const Shape queries{matrices, length, key_size}, keys{matrices, key_length, key_size},
      values{matrices, key_length, value_size};
  const std::int64_t heads = std::max({graph.maker(v.tensor) == nullptr ? 1 : own_heads,
                                       interleaved_matrices(q, queries), interleaved_matrices(v, values)}),
                     batch = matrices / heads,
                     group =
                         std::gcd(heads, std::gcd(repeated_matrices(k, keys), repeated_matrices(v, values)));

  Operation operation{
      .kind = Kind::attention,
      .keys = {{"batch", batch}, {"heads", heads}, {"head_size", head_size}, {"length", length}}};
  if (group > 1) operation.keys["kv_heads"] = heads / group;
  if (key_length != length) operation.keys["key_length"] = key_length;
  if (std::abs(scale * std::sqrt(head_size) - 1) > 1e-6)
    operation.keys["scale"] = Json::parse(fmt::format("{:e}", static_cast<float>(scale)));
  if (is_causal) operation.keys["causal"] = true;

  const auto add_tokens = [&](const char* buffer, const Use& use, const Shape& sides, std::int64_t step) {
    const View walk = View::dense({batch, heads / step, step, sides[1], sides[2]}).transposed({0, 3, 1, 4});
    const Shape filled{batch, sides[1], heads / step, head_size};
    TensorId tokens = build.view(build.view(use.tensor, use.view), walk);
    if (filled != walk.shape) tokens = build.resample(tokens, filled, "pad", {{"before", Shape(4, 0)}});
    operation.inputs.push_back({tokens, View::dense(filled), buffer});
  };
  add_tokens("q", q, queries, 1);
  add_tokens("k", k, keys, group);
  add_tokens("v", v, values, group);
  if (!add_masks(build, bias, {batch, heads, length, key_length}, operation)) return std::nullopt;
  const TensorId y = build.add(std::move(operation), {batch, length, heads, head_size});
  return build.transpose(build.slice(y, 3, 0, value_size), {0, 2, 1, 3});
}

}  // namespace tilesmith::importing::graph
