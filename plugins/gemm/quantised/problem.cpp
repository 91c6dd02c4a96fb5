#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm::quantised {
namespace {

std::vector<std::string> weight_types() {
  return {"int4", "int8"};
}

std::vector<std::string> weight_layouts() {
  return {"nbits", "gptq", "gptq_v2", "awq"};
}

std::vector<std::string> kinds_of_zero_points() {
  return {"packed", "floating", "none"};
}

/// The first is the default.
template <class Enum>
Enum choice_or_first(const KeyReader& keys, const std::string& name,
                     const std::vector<std::string>& choices) {
  return static_cast<Enum>(keys.has(name) ? keys.choice(name, choices) : 0);
}

}  // namespace

std::vector<Key> with_keys(std::vector<Key> keys) {
  append(keys, {{.name = "weight_dtype",
                 .type = "choice",
                 .help = "Makes B quantised weights, with codes of this size",
                 .optional = true,
                 .choices = weight_types(),
                 .aliases = {{"uint4", "int4"}, {"uint8", "int8"}}},
                {.name = "group_size",
                 .type = "integer",
                 .help = "Terms that share a scale and a zero point. By default, all k",
                 .optional = true},
                {.name = "weight_layout",
                 .type = "choice",
                 .help = "How quantised weights are stored. By default, nbits, as for ONNX's MatMulNBits",
                 .optional = true,
                 .choices = weight_layouts(),
                 .aliases = {{"onnx", "nbits"}, {"matmul_nbits", "nbits"}}},
                {.name = "zero_points",
                 .type = "choice",
                 .help = "Whether they are packed like codes (the default), of dtype, or all the middle code",
                 .optional = true,
                 .choices = kinds_of_zero_points()},
                {.name = "g_idx",
                 .type = "boolean",
                 .help = "A buffer gives each term's group, as with GPTQ's desc_act",
                 .optional = true}});
  return keys;
}

bool is_asked_for(const Json& json) {
  const KeyReader keys(json);
  if (keys.has("weight_dtype")) return true;
  for (const Key& key : with_keys({})) {
    if (keys.has(key.name)) keys.reject(key.name, "has no use without weight_dtype; add one, or remove it");
  }
  return false;
}

Problem parse_problem(const Json& json) {
  const KeyReader keys(json);
  const gemm::Problem dense = gemm::parse_problem(json);
  Problem p = {dense,
               keys.choice("weight_dtype", weight_types()) == 0 ? 4 : 8,
               keys.has("group_size") ? keys.integer("group_size") : dense.k,
               choice_or_first<WeightLayout>(keys, "weight_layout", weight_layouts()),
               choice_or_first<ZeroPoints>(keys, "zero_points", kinds_of_zero_points()),
               keys.has("g_idx") && keys.boolean("g_idx")};
  if (p.dtype == DType::tf32 || p.dtype == DType::e4m3)
    keys.reject("dtype", "must be f16, bf16 or f32 with quantised weights");
  if (p.transpose_a || !p.transpose_b)
    keys.reject("layout", "must be nt with quantised weights; say how they are stored in weight_layout");
  if (p.batch_count != 1)
    keys.reject("batch_count", "must be 1 with quantised weights; count the rows of all products in m");
  if (p.layout == WeightLayout::awq && p.bits != 4)
    keys.reject("weight_layout", "cannot be awq, which has only int4; choose nbits, gptq or gptq_v2");
  if (p.layout != WeightLayout::nbits && p.zeros == ZeroPoints::floating)
    keys.reject("zero_points", "can be floating only if weight_layout is nbits; choose packed or none");
  if (p.k > max_size / 256) keys.reject("k", "must be at most 2^22 with quantised weights; split the sum");
  check_buffer_size("B", {{"n", p.n}, {"group_size", p.groups() * p.group_size}});
  return p;
}

}  // namespace tilesmith::plugin::gemm::quantised
