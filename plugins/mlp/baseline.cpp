// The mlp baseline: one cuBLASLt product for each layer.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "plugins/common/vendor/cublaslt/library.hpp"
#include "plugins/common/vendor/cublaslt/matmul.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"
#include "plugins/common/vendor/runtime/workspace.hpp"
#include "plugins/mlp/problem.hpp"

namespace tilesmith::plugin::mlp {
namespace {

namespace cublaslt = vendor::cublaslt;

std::vector<std::uint32_t> cublaslt_options(const Json& keys) {
  const Problem problem = parse_problem(keys);
  std::vector<std::uint32_t> options;
  for (std::size_t layer = 0; layer < problem.layers(); ++layer) {
    options.push_back(cublaslt::count_options(problem.matmul(layer)));
  }
  return options;
}

Baseline cublaslt_create(const Json& keys, std::span<const std::uint32_t> choices) {
  const Problem p = parse_problem(keys);
  std::vector<Stage<cublaslt::Operands>> stages;
  std::string label;
  std::size_t scratch_bytes = 0;
  std::array<std::int64_t, 2> widest{};
  for (std::size_t layer = 0; layer < p.layers(); ++layer) {
    stages.push_back(cublaslt::make_stage(p.matmul(layer), choices[layer]));
    label += fmt::format("{}layer {}: {}", layer == 0 ? "" : "; ", layer, stages.back().label);
    scratch_bytes = std::max(scratch_bytes, stages.back().workspace_bytes);
    if (!p.is_last(layer)) widest[layer % 2] = std::max(widest[layer % 2], p.widths[layer + 1]);
  }
  vendor::WorkspaceLayout layout;
  const auto scratch = layout.reserve(scratch_bytes);
  // Layers write to these in turn.
  const std::array hidden{layout.reserve(p.batch * widest[0] * size_of(p.dtype)),
                          layout.reserve(p.batch * widest[1] * size_of(p.dtype))};
  vendor::require_free_memory(layout.bytes());

  const auto run = [=](void* const* buffers, void* workspace, void* stream) {
    const void* input = *buffers++;
    for (std::size_t layer = 0; layer < p.layers(); ++layer) {
      const void* weights = *buffers++;
      const void* bias = p.bias ? *buffers++ : nullptr;
      void* output = p.is_last(layer) ? buffers[p.epilogue.operands.size()] : hidden[layer % 2].in(workspace);
      stages[layer].run({input, weights, bias, output, buffers}, scratch.in(workspace), stream);
      input = output;
    }
  };
  return {label, layout.bytes(), run};
}

}  // namespace

Vendor cublaslt_baseline() {
  return {"cuBLASLt", cublaslt::version, cublaslt_options, cublaslt_create};
}

}  // namespace tilesmith::plugin::mlp
