#include "plugins/attention/problem.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace tilesmith::plugin::attention {
namespace {

constexpr std::int64_t most_head_size = 512, most_tokens = 1 << 24;

std::optional<Bias> read_bias(const Json& json, const KeyReader& keys) {
  if (!keys.has("bias")) {
    if (keys.has("bias_period")) keys.reject("bias_period", "needs a bias; give its axes in `bias`");
    return std::nullopt;
  }
  Bias bias;
  const Json& axes = json.at("bias");
  std::size_t known = 0;
  for (const auto& [name, has] : {std::pair{"batch", &bias.has_batch},
                                  {"head", &bias.has_head},
                                  {"query", &bias.has_query},
                                  {"key", &bias.has_key}}) {
    *has = axes.is_array() && known < axes.size() && axes[known] == name;
    known += *has ? 1 : 0;
  }
  if (!axes.is_array() || known != axes.size()) {
    keys.reject("bias", fmt::format(R"(must list some of "batch", "head", "query" and "key", in that )"
                                    "order, and cannot be {}",
                                    axes.dump()));
  }
  if (keys.has("bias_period")) {
    if (bias.has_batch) keys.reject("bias_period", R"(takes the place of the axis "batch"; remove one)");
    bias.period = keys.integer("bias_period");
  }
  return bias;
}

void read_free_sizes(const KeyReader& keys, Problem& p) {
  p.has_own_keys = keys.has("key_length") && !p.packed;
  if (keys.has("max_length")) {
    p.max_length = keys.integer("max_length", std::max<std::int64_t>(p.length, 2), most_tokens);
    if (p.bias && p.bias->has_batch) keys.reject("bias", R"(cannot have the axis "batch" with max_length)");
    if (p.packed && keys.has("key_length"))
      keys.reject("key_length", "cannot go with packed and max_length; remove it");
  }
  if (!keys.has("cache")) return;
  for (const char* key : {"key_length", "bias"}) {
    if (keys.has(key)) keys.reject(key, "cannot go with a cache; remove one of the two");
  }
  p.key_length = p.cache = keys.integer("cache", p.most_length(), most_tokens);
}

void check_sizes(const Problem& p) {
  check_buffer_size(
      "q", {{"batch", p.batch}, {"length", p.most_length()}, {"heads", p.heads}, {"head_size", p.head_size}});
  check_buffer_size("k", {{"batch", p.batch},
                          {p.cache > 0 ? "cache" : "key_length", p.most_keys()},
                          {"kv_heads", p.kv_heads},
                          {"head_size", p.head_size}});
  if (!p.bias) return;
  check_buffer_size("bias", {{"batch", p.bias->has_batch ? p.batch : 1},
                             {"bias_period", std::max<std::int64_t>(p.bias->period, 1)},
                             {"heads", p.bias->has_head ? p.heads : 1},
                             {"length", p.bias->has_query ? p.most_length() : 1},
                             {"key_length", p.bias->has_key ? p.most_keys() : 1}});
}

}  // namespace

BiasStrides Problem::bias_strides() const {
  if (!bias) return {};
  std::int64_t elements = 1;
  const auto stride = [&](bool has_axis, std::int64_t side) {
    return has_axis ? std::exchange(elements, elements * side) : 0;
  };
  const std::int64_t key = stride(bias->has_key, most_keys()), query = stride(bias->has_query, most_length()),
                     head = stride(bias->has_head, heads);
  return {stride(bias->has_batch || bias->period > 0, 1), head, query, key};
}

double Problem::visible_share() const {
  if (!causal) return 1;
  const double seeing = real(std::min(length, key_length));
  return seeing * (real(key_length) - (seeing - 1) / 2) / real(length * key_length);
}

std::vector<Key> problem_keys() {
  const auto size = [](const char* name, const char* help, bool is_optional = false) {
    return Key{.name = name, .type = "integer", .help = help, .optional = is_optional};
  };
  const auto option = [](const char* name, const char* help) {
    return Key{.name = name, .type = "boolean", .help = help, .fallback = false};
  };
  std::vector<Key> keys = operator_keys(
      "", {{.name = "batch", .type = "integer", .help = "Sequences, or windows", .dynamic = true},
           size("heads", "Heads of the queries"),
           size("kv_heads", "Heads of the keys and values. By default, heads", true),
           size("head_size", "Elements of each head"),
           {.name = "length", .type = "integer", .help = "Queries in a sequence", .dynamic = true},
           size("max_length", "Makes length a second dynamic size, up to this", true),
           size("cache",
                "Keeps so many earlier keys and values in k_cache and v_cache, and adds the new ones", true),
           size("key_length", "Keys in a sequence. By default, length", true),
           {.name = "scale",
            .type = "number",
            .help = "Multiplies the scores. By default, 1 / sqrt(head_size)",
            .optional = true},
           option("causal", "Query i sees only the keys up to i + key_length - length"),
           option("packed", "Read q, k and v from one input, qkv"),
           option("mask", "Take an input of bytes, [batch, key_length], in which 0 hides a key"),
           {.name = "bias",
            .type = "any",
            .help = R"(The axes of an input that is added to the scores: "batch", "head", "query" and "key")",
            .optional = true},
           size("bias_period", "Gives the bias a first axis of this length, which the items take in turn",
                true)});
  keys.front().help = "Type of the buffers. Scores and sums are kept in f32";
  return keys;
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const std::int64_t heads = keys.integer("heads", 1, 1 << 16),
                     head_size = keys.integer("head_size", 1, most_head_size),
                     length = keys.integer("length", 1, most_tokens);
  Problem p = {{keys, device},
               keys.integer("batch", 1, max_elements),
               heads,
               keys.has("kv_heads") ? keys.integer("kv_heads") : heads,
               head_size,
               length,
               keys.has("key_length") ? keys.integer("key_length", 1, most_tokens) : length,
               keys.has("scale") ? json.at("scale").get<double>() : 1 / std::sqrt(real(head_size)),
               keys.boolean("causal"),
               keys.boolean("packed"),
               keys.boolean("mask"),
               read_bias(json, keys)};
  if (p.heads % p.kv_heads != 0)
    keys.reject("kv_heads", fmt::format("must divide heads ({}), and {} does not", p.heads, p.kv_heads));
  if (p.packed && p.key_length != p.length)
    keys.reject("packed", "needs as many keys as queries; remove it, or key_length");
  if (!(p.scale >= 1e-5 && p.scale <= 1e3))
    keys.reject("scale", fmt::format("takes numbers from 1e-5 to 1000, not {}", p.scale));
  read_free_sizes(keys, p);
  check_sizes(p);
  return p;
}

}  // namespace tilesmith::plugin::attention
