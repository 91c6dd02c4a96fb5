#include "plugins/common/sdk/plugin.hpp"

#include "attention_families.hpp"
#include "plugins/attention/checking.hpp"

namespace tilesmith::plugin::attention {
namespace {

Argument bias_of(const Problem& p) {
  if (!p.bias) return null_pointer("bias");
  std::vector<Expr> shape;
  if (p.bias->has_batch) shape.emplace_back("batch");
  if (p.bias->period > 0) shape.emplace_back(p.bias->period);
  if (p.bias->has_head) shape.emplace_back(p.heads);
  if (p.bias->has_query) shape.emplace_back(p.most_length());
  if (p.bias->has_key) shape.emplace_back(p.most_keys());
  if (shape.empty()) shape.emplace_back(1);
  return {.name = "bias",
          .type = name_of(p.dtype),
          .shape = shape,
          .magnitude = bias_magnitude,
          .weights = !p.bias->has_batch};
}

std::vector<Argument> cache_of(const Problem& p) {
  if (p.cache == 0) return {null_pointer("past"), null_pointer("k_cache"), null_pointer("v_cache")};
  // It is timed on a cache that is at least half full.
  std::vector<Argument> args = {{.name = "past",
                                 .type = "i32",
                                 .shape = {"batch"},
                                 .magnitude = real(p.cache / 4),
                                 .centre = real(p.cache - 1 - p.cache / 4)}};
  for (const char* name : {"k_cache", "v_cache"}) {
    args.push_back({.name = name,
                    .type = name_of(p.dtype),
                    .shape = {"batch", p.kv_heads, p.cache, p.head_size},
                    .role = "inout",
                    .magnitude = input_magnitude(p)});
  }
  return args;
}

std::vector<Argument> arguments(const Problem& p) {
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                {.name = "length", .type = "i32", .value = "length"}};
  const auto add = [&](const char* name, const std::string& tokens, std::int64_t heads,
                       const char* role = "in") {
    args.push_back({.name = name,
                    .type = name_of(p.dtype),
                    .shape = {"batch", tokens, heads, p.head_size},
                    .role = role,
                    .magnitude = input_magnitude(p)});
  };
  if (p.packed) {
    add("qkv", "length", p.heads + 2 * p.kv_heads);
  } else {
    add("q", "length", p.heads);
    add("k", p.new_keys(), p.kv_heads);
    add("v", p.new_keys(), p.kv_heads);
  }
  const Argument mask = {
      .name = "mask", .type = "u8", .shape = {"batch", p.all_keys()}, .magnitude = 0.5, .centre = 0.5};
  append(args, {p.mask ? mask : null_pointer("mask"), bias_of(p)});
  append(args, cache_of(p));
  add("y", "length", p.heads, "out");
  return args;
}

std::string least_bytes(const Problem& p) {
  std::string elements = "1";
  for (const Expr& side : bias_of(p).shape)
    elements += std::visit([](const auto& held) { return fmt::format(" * {}", held); }, side);
  return fmt::format("batch * {} + {} * {}", p.item_bytes() + (p.mask ? p.key_length : 0),
                     p.bias ? size_of(p.dtype) : 0, elements);
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  const BiasStrides strides = p.bias_strides();
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .max_length = p.max_length,
          .constants = {{"dtype", name_of(p.dtype)},
                        {"heads", p.heads},
                        {"kv_heads", p.kv_heads},
                        {"head_size", p.head_size},
                        {"length", p.length},
                        {"most_length", p.most_length()},
                        {"most_keys", p.most_keys()},
                        {"free_length", p.max_length > 0},
                        {"own_keys", p.has_own_keys},
                        {"cache", p.cache},
                        {"scale", p.scale},
                        {"causal", p.causal},
                        {"packed", p.packed},
                        {"has_mask", p.mask},
                        {"has_bias", p.bias.has_value()},
                        {"bias_period", p.bias ? p.bias->period : 0},
                        {"bias_item_stride", strides.item},
                        {"bias_head_stride", strides.head},
                        {"bias_query_stride", strides.query},
                        {"bias_key_stride", strides.key},
                        {"overlap", p.overlap}},
          .args = arguments(p),
          .reference = reference_of(p),
          .tolerance = tolerance_within(p, input_magnitude(p)),
          .exact_tolerance = tolerance_within(p, 1),
          .exact_inputs = designed_inputs(p),
          .sum_length = p.most_keys(),
          .flops = fmt::format("4.0 * batch * heads * length * {} * head_size * {}", p.all_keys(),
                               p.visible_share()),
          .bytes = least_bytes(p),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace
}  // namespace tilesmith::plugin::attention

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {.name = "attention",
          .help = "Scaled dot-product attention, with grouped heads, masks and a bias",
          .keys = attention::problem_keys(),
          .examples = {R"({"dtype": "bf16", "batch": 32, "heads": 12, "head_size": 64, "length": 128,
                           "packed": true})",
                       R"({"dtype": "bf16", "batch": 8, "heads": 32, "kv_heads": 8, "head_size": 128,
                           "length": 1, "key_length": 4096})"},
          .describe = attention::describe,
          .files = attention::kernel_files,
          .vendors = {attention::cudnn_baseline()}};
}
