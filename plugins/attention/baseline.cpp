// The attention baseline: cuDNN's fused operation.
#include "plugins/attention/problem.hpp"
#include "plugins/common/vendor/cudnn/library.hpp"
#include "plugins/common/vendor/cudnn/plan.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"

namespace tilesmith::plugin::attention {
namespace {

namespace cudnn = vendor::cudnn;

const cudnn::PlanList& plans_for(const Problem& p) {
  if (p.dtype == DType::f32) throw Unavailable("cuDNN has no fused attention in f32");
  if (p.cache > 0) throw Unavailable("the attention baseline has no cache");
  // A single query sees all keys.
  if (p.mask || p.bias || (p.causal && p.length > 1))
    throw Unavailable("the attention baseline covers only layers without causal, mask and bias");
  const cudnn::PlanList& plans = cudnn::plans_of(
      cudnn::Attention{p.dtype, p.batch, p.heads, p.kv_heads, p.head_size, p.length, p.key_length, p.packed});
  if (plans.configs.empty()) throw Unavailable("cuDNN cannot do this attention: " + plans.refusal);
  return plans;
}

std::vector<std::uint32_t> cudnn_options(const Json& keys) {
  return {static_cast<std::uint32_t>(plans_for(parse_problem(keys)).configs.size())};
}

Baseline cudnn_create(const Json& keys, std::span<const std::uint32_t> choices) {
  const Problem p = parse_problem(keys);
  const cudnn::Plan& plan = plans_for(p).at(choices[0]);
  vendor::require_free_memory(plan.workspace_bytes);
  const auto run = [p, plan](void* const* buffers, void* workspace, void* stream) {
    const auto input = [&](int place, std::int64_t first_head) -> void* {
      if (!p.packed) return buffers[place];
      return static_cast<std::byte*>(buffers[0]) + first_head * p.head_size * size_of(p.dtype);
    };
    auto scale = static_cast<float>(p.scale);
    plan.run({.y = buffers[p.packed ? 1 : 3],
              .q = input(0, 0),
              .k = input(1, p.heads),
              .v = input(2, p.heads + p.kv_heads),
              .scale = &scale},
             workspace, stream);
  };
  return {"fused attention by " + plan.label, plan.workspace_bytes, run};
}

}  // namespace

Vendor cudnn_baseline() {
  return {"cuDNN", cudnn::version, cudnn_options, cudnn_create};
}

}  // namespace tilesmith::plugin::attention
