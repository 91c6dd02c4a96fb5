// The gemm baseline: one cuBLASLt product.
#include "plugins/common/vendor/cublaslt/library.hpp"
#include "plugins/common/vendor/cublaslt/matmul.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"
#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm {
namespace {

namespace cublaslt = vendor::cublaslt;

std::vector<std::uint32_t> cublaslt_options(const Json& keys) {
  if (quantised::is_asked_for(keys)) throw Unavailable("cuBLASLt has no product with quantised weights");
  return {cublaslt::count_options(parse_problem(keys))};
}

Baseline cublaslt_create(const Json& keys, std::span<const std::uint32_t> choices) {
  const Problem p = parse_problem(keys);
  const auto stage = cublaslt::make_stage(p, choices[0]);
  vendor::require_free_memory(stage.workspace_bytes);
  const auto run = [=](void* const* buffers, void* workspace, void* stream) {
    void* const* const rest = buffers + (p.is_scaled() ? 4 : 2);
    void* const* const operands = rest + (p.bias ? 1 : 0);
    stage.run({.a = buffers[0],
               .b = buffers[1],
               .bias = p.bias ? rest[0] : nullptr,
               .c = operands[p.epilogue.operands.size()],
               .of_epilogue = operands,
               .scale_a = p.is_scaled() ? buffers[2] : nullptr,
               .scale_b = p.is_scaled() ? buffers[3] : nullptr},
              workspace, stream);
  };
  return {stage.label, stage.workspace_bytes, run};
}

}  // namespace

Vendor cublaslt_baseline() {
  return {"cuBLASLt", cublaslt::version, cublaslt_options, cublaslt_create};
}

}  // namespace tilesmith::plugin::gemm
