#include "models/graph/attention.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "models/translate/translator.hpp"

namespace tilesmith::importing {
namespace {

using graph::call;

void refuse_inputs(const Translator& t, std::size_t first, std::size_t last = SIZE_MAX) {
  for (std::size_t place = first; place <= last && place < t.node.inputs.size(); ++place) {
    if (t.has(place)) throw LeftAlone(fmt::format("no plugin takes its input '{}'", t.node.input(place)));
  }
}

/// An input whose first axis is that of the output.
TensorId batched_input(Translator& t, std::size_t place) {
  const auto axis = t.items.batch_axis(t.node.input(place));
  if (axis != t.items.batch_axis(t.node.output()) || axis.value_or(0) != 0) refuse_mixing_items();
  return t.input(place);
}

/// As [batch, heads, tokens, head_size], from [batch, tokens, heads * head_size].
TensorId split_heads(Translator& t, TensorId x, std::int64_t heads) {
  const Shape sides = t.build.shape(x);
  if (sides.size() != 3 || heads < 1 || sides[2] % heads != 0)
    throw LeftAlone("its number of heads does not fit its inputs");
  return t.build.transpose(t.build.reshape(x, {sides[0], sides[1], heads, sides[2] / heads}), {0, 2, 1, 3});
}

/// The same by an attribute, unless `x` has that form already.
TensorId heads_of(Translator& t, TensorId x, const char* attribute) {
  return t.build.shape(x).size() == 4 ? x : split_heads(t, x, t.node.integers(attribute, {0}).at(0));
}

/// Collects what the operators for attention have in common.
class Heads {
 public:
  Heads(Translator& t, TensorId q, TensorId k, TensorId v) : t_(t) {
    const Shape queries = t.build.shape(q), keys = t.build.shape(k);
    const Shape values = t.build.shape(v);
    if (!std::equal(keys.begin(), keys.end() - 1, values.begin()) || queries[0] != keys[0] ||
        queries[1] % keys[1] != 0 || queries[3] != keys[3])
      throw LeftAlone("its queries, keys and values do not fit each other");
    scores_ = {queries[0], queries[1], queries[2], keys[2]};
    const auto repeated = [&](std::int64_t columns) {
      return View::broadcast({keys[0], keys[1], 1, keys[2], columns},
                             {keys[0], keys[1], queries[1] / keys[1], keys[2], columns});
    };
    const double scale = t.node.number("scale", 0);
    const bool has_scale = t.node.op == "Attention" ? t.node.numbers.contains("scale") : scale != 0;
    attention_ = {.q = t.build.graph().whole(q),
                  .k = {k, repeated(keys[3])},
                  .v = {v, repeated(values[3])},
                  .matrices = queries[0] * queries[1],
                  .heads = queries[1],
                  .length = queries[2],
                  .key_length = keys[2],
                  .head_size = keys[3],
                  .value_size = values[3],
                  .scale = has_scale ? scale : 1 / std::sqrt(keys[3])};
  }

  /// Hides from each query the keys that come after its own place, which follows those of the `past` keys.
  void make_causal(std::int64_t past = 0) {
    const std::int64_t length = scores_[2], keys = scores_[3];
    attention_.is_causal = past + length == keys;
    if (attention_.is_causal) return;
    Array diagonals{{length + keys - 1}, std::vector<float>(past + length)};
    diagonals.values.resize(length + keys - 1, -HUGE_VALF);
    attention_.bias.add(
        attention_.bias.read({t_.build.constant(diagonals), {scores_, {0, 0, -1, 1}, length - 1}}));
  }

  /// An input that broadcasts to the scores. A boolean one hides the keys where it is false.
  void add_bias(std::size_t place) {
    const bool is_boolean = t_.items.network().tensor(t_.node.input(place)).other_type == "bool";
    const Formula bias = read(place, t_.input(place), t_.shape(place));
    attention_.bias.add(is_boolean ? call("if", bias, 0, -HUGE_VAL) : bias);
  }

  /// Integers of the shape [batch, keys], where 0 hides a key.
  void add_key_mask(std::size_t place) {
    const Shape sides = t_.shape(place);
    if (sides.size() != 2) throw LeftAlone("its mask is not of the shape [batch, keys]");
    const TensorId shows = t_.build.pointwise(call(">", Formula::input(0), 0), {t_.input(place)});
    attention_.bias.add(call("if", read(place, shows, {sides[0], 1, 1, sides[1]}), 0,
                             t_.node.number("mask_filter_value", -10000)));
  }

  /// In the layout of the node's output.
  TensorId finish() {
    const std::optional<TensorId> y = graph::add_attention(t_.build, attention_);
    if (!y)
      throw LeftAlone(
          "the plugin needs a head size of at most 512, a scale between 1e-5 and 1000, and masks that leave "
          "each "
          "query a key or else hold -inf");
    const TensorId heads = t_.build.reshape(*y, {scores_[0], scores_[1], scores_[2], attention_.value_size});
    return t_.output_shape().size() == 4 ? heads : t_.build.transpose(heads, {0, 2, 1, 3});
  }

 private:
  Formula read(std::size_t place, TensorId tensor, const Shape& own) {
    if (own.empty() || own.back() != scores_[3] || own.size() > 4 ||
        !std::equal(own.rbegin(), own.rend(), scores_.rbegin(),
                    [](auto a, auto b) { return a == 1 || a == b; }))
      throw LeftAlone(fmt::format("'{}' does not fit one item of its scores", t_.node.input(place)));
    const auto axis = t_.items.batch_axis(t_.node.input(place));
    const bool has_items = own.size() == 4 && (axis || own[0] != 1);
    if (has_items ? axis != t_.items.batch_axis(t_.node.output()) || (axis && own[0] != scores_[0])
                  : axis.has_value())
      refuse_mixing_items();
    return attention_.bias.read({tensor, View::broadcast(own, scores_)});
  }

  Translator& t_;
  graph::Attention attention_;
  Shape scores_;
};

/// The keys or values `x`, after those of the input `past` if it has one. They are also its output `present`.
TensorId after_past(Translator& t, TensorId x, std::size_t past, std::size_t present) {
  if (t.has(past)) {
    Shape sides = t.shape(past);
    if (sides.size() == 4) sides[2] = t.build.shape(x)[2];
    if (sides != t.build.shape(x))
      throw LeftAlone(fmt::format("'{}' does not fit its new keys", t.node.input(past)));
    x = t.build.concat({batched_input(t, past), x}, 2);
  }
  if (present < t.node.outputs.size() && !t.node.outputs[present].empty())
    t.define(t.node.outputs[present], x);
  return x;
}

TensorId attention(Translator& t) {
  refuse_inputs(t, 6);
  if (t.node.number("softcap", 0) != 0) throw LeftAlone("no plugin has a softcap");
  const TensorId q = heads_of(t, batched_input(t, 0), "q_num_heads"),
                 k = after_past(t, heads_of(t, batched_input(t, 1), "kv_num_heads"), 4, 1),
                 v = after_past(t, heads_of(t, batched_input(t, 2), "kv_num_heads"), 5, 2);
  Heads heads(t, q, k, v);
  if (t.has(3)) heads.add_bias(3);
  if (t.node.number("is_causal", 0) != 0) heads.make_causal(t.has(4) ? t.shape(4)[2] : 0);
  return heads.finish();
}

/// ONNX Runtime's Attention projects its own input. Its MultiHeadAttention only adds the projections' bias.
TensorId runtime_attention(Translator& t) {
  const bool projects = t.node.op == "com.microsoft.Attention";
  const std::size_t bias = projects ? 2 : 3, mask = bias + 1;
  refuse_inputs(t, projects ? 6 : 8);
  if (projects) refuse_inputs(t, 4, 4);
  if (t.node.number("do_rotary", 0) != 0) throw LeftAlone("no plugin has its do_rotary");
  const Shape x = t.shape(0);
  if (x.size() != 3 || (projects ? t.shape(1) != Shape{x[2], 3 * x[2]} : !t.has(2)) ||
      t.node.integers("qkv_hidden_sizes", Shape(3, x[2])) != Shape(3, x[2]) ||
      (t.has(bias) && t.shape(bias) != Shape{3 * x[2]}))
    throw LeftAlone("its queries, keys and values are not all of the shape [batch, tokens, width]");
  std::vector<TensorId> parts;
  for (std::int64_t place = 0; place < 3; ++place) {
    const auto third = [&](TensorId all, std::size_t axis) {
      return t.build.slice(all, axis, place * x[2], x[2]);
    };
    TensorId part = batched_input(t, projects ? 0 : place);
    if (t.build.shape(part).size() != 3 || t.build.shape(part)[2] != x[2])
      throw LeftAlone("its queries, keys and values are not all of the shape [batch, tokens, width]");
    if (projects) {
      t.weights(1);
      part = t.build.product(part, third(t.input(1), 1));
    }
    if (t.has(bias))
      part = t.build.pointwise(Formula::input(0) + Formula::input(1), {part, third(t.input(bias), 0)});
    parts.push_back(heads_of(t, part, "num_heads"));
  }
  Heads heads(t, parts[0], projects ? parts[1] : after_past(t, parts[1], 6, 1),
              projects ? parts[2] : after_past(t, parts[2], 7, 2));
  if (t.has(mask)) heads.add_key_mask(mask);
  if (t.has(5)) heads.add_bias(5);
  if (t.node.number("unidirectional", 0) != 0) {
    if (t.build.shape(parts[0]) != t.build.shape(parts[1]))
      throw LeftAlone("it is unidirectional, but has more or fewer keys than queries");
    heads.make_causal(t.has(6) ? t.shape(6)[2] : 0);
  }
  return heads.finish();
}

/// Turns the first columns of `x`, which is [batch, heads, tokens, head_size]. The tables are [batch or 1,
/// tokens, pairs]. A head has the two members of its pairs side by side, or else in its two halves.
TensorId with_rotation(graph::Builder& build, TensorId x, TensorId cos, TensorId sin, bool is_interleaved) {
  x = build.transpose(x, {0, 2, 1, 3});
  const Shape sides = build.shape(x), table = build.shape(cos);
  if (table.size() != 3 || build.shape(sin) != table || (table[0] != 1 && table[0] != sides[0]) ||
      table[1] != sides[1] || 2 * table[2] > sides[3])
    throw LeftAlone("its tables do not fit its input");
  const std::int64_t width = 2 * table[2];
  const std::size_t member = is_interleaved ? 4 : 3;
  const auto paired = [&](TensorId tensor, std::int64_t batch, std::int64_t heads, std::int64_t members) {
    Shape shape{batch, sides[1], heads, width / 2, width / 2};
    shape[member] = members;
    return build.reshape(tensor, shape);
  };
  const TensorId own = paired(build.slice(x, 3, 0, width), sides[0], sides[2], 2);
  const Formula formula =
      Formula::input(0) * Formula::input(1) + Formula::input(2) * Formula::input(3) * Formula::input(4);
  const TensorId signs = build.constant({member == 4 ? Shape{2} : Shape{2, 1}, {-1, 1}});
  TensorId y = build.pointwise(formula, {own, paired(cos, table[0], 1, 1), build.slice(own, member, 1, 2, -1),
                                         signs, paired(sin, table[0], 1, 1)});
  y = build.reshape(y, {sides[0], sides[1], sides[2], width});
  if (width < sides[3]) y = build.concat({y, build.slice(x, 3, width, sides[3] - width)}, 3);
  return build.transpose(y, {0, 2, 1, 3});
}

/// An input that has a row for each token, of each item or of all alike.
TensorId token_input(Translator& t, std::size_t place) {
  const bool is_shared = !t.items.batch_axis(t.node.input(place)) && t.shape(place).at(0) == 1;
  return is_shared ? t.input(place) : batched_input(t, place);
}

/// The rows of a table of angles that the input `positions` picks.
TensorId rows_at(Translator& t, std::size_t table, std::size_t positions) {
  token_input(t, positions);
  return t.build.gather(t.input(table), t.axis(0, table), t.indices(positions, t.shape(table).at(0)));
}

/// ONNX Runtime's has its positions before its tables, and may leave its heads to be told from those.
TensorId rotary_embedding(Translator& t) {
  const bool is_runtimes = t.node.op != "RotaryEmbedding";
  const std::size_t cos = is_runtimes ? 2 : 1, positions = is_runtimes ? 1 : 3;
  if (t.node.number("scale", 1) != 1 || t.node.number("is_packed_batching", 0) != 0)
    throw LeftAlone("no plugin has its scale or its packed batches");
  const auto table = [&](std::size_t place) {
    return t.has(positions) ? rows_at(t, place, positions) : token_input(t, place);
  };
  const Shape own = t.shape(0);
  const std::int64_t width = t.shape(cos).empty() ? 0 : 2 * t.shape(cos).back();
  const bool lacks_heads = is_runtimes && own.size() == 3 && t.node.number("num_heads", 0) == 0 && width > 0;
  const TensorId x = lacks_heads ? split_heads(t, batched_input(t, 0), own[2] / width)
                                 : heads_of(t, batched_input(t, 0), "num_heads");
  const std::int64_t given = t.node.integers("rotary_embedding_dim", {0}).at(0);
  if (width != (given == 0 ? t.build.shape(x)[3] : given))
    throw LeftAlone("its tables do not fit the columns that it rotates");
  const TensorId y =
      with_rotation(t.build, x, table(cos), table(cos + 1), t.node.number("interleaved", 0) != 0);
  return own.size() == 4 ? y : t.build.transpose(y, {0, 2, 1, 3});
}

/// ONNX Runtime's attention for decoders. Its lengths say where the cache ends, as `past_length` does.
TensorId grouped_attention(Translator& t) {
  refuse_inputs(t, 10);
  if (t.items.past() == 0 || !t.has(3) || !t.has(4))
    throw LeftAlone("it runs only with its past keys and values, and with --cache");
  const Shape x = t.shape(0), past = t.shape(3);
  if (x.size() != 3 || past.size() != 4) throw LeftAlone("its queries and its past do not fit each other");
  const double window = t.node.number("local_window_size", -1);
  if (t.node.number("softcap", 0) != 0 || t.node.number("smooth_softmax", 0) > 0 ||
      t.node.number("causal", 1) != 1 || t.node.number("sliding_window_cache", 0) != 0 ||
      (window >= 0 && window < static_cast<double>(past[2] + x[1])))
    throw LeftAlone(
        "it must be causal, with no softcap, no smooth softmax and no window shorter than the cache");

  const std::int64_t heads = t.node.integers("num_heads", {0}).at(0), kv_heads = past[1];
  std::vector<TensorId> parts;
  for (const auto& [first, count] :
       {std::pair<std::int64_t, std::int64_t>{0, heads}, {heads, kv_heads}, {heads + kv_heads, kv_heads}}) {
    parts.push_back(
        t.has(1) ? split_heads(t, batched_input(t, parts.size()), count)
                 : t.build.slice(split_heads(t, batched_input(t, 0), heads + 2 * kv_heads), 1, first, count));
  }
  if (t.node.number("do_rotary", 0) != 0) {
    Array places{{1, x[1]}, std::vector<float>(x[1])};
    std::iota(places.values.begin(), places.values.end(), 0);
    const auto table = [&](std::size_t place) {
      return t.has(9) ? rows_at(t, place, 9)
                      : t.build.gather(t.input(place), t.axis(0, place), t.after_cache(places));
    };
    const TensorId cos = table(7), sin = table(8);
    for (const std::size_t part : {0, 1})
      parts[part] =
          with_rotation(t.build, parts[part], cos, sin, t.node.number("rotary_interleaved", 0) != 0);
  }
  Heads all(t, parts[0], after_past(t, parts[1], 3, 1), after_past(t, parts[2], 4, 2));
  all.make_causal(past[2]);
  return all.finish();
}

}  // namespace

Rules attention_rules() {
  return {{"Attention", attention},
          {"com.microsoft.Attention", runtime_attention},
          {"com.microsoft.MultiHeadAttention", runtime_attention},
          {"com.microsoft.GroupQueryAttention", grouped_attention},
          {"com.microsoft.RotaryEmbedding", rotary_embedding},
          {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace tilesmith::importing
