// The mlp baseline: one cuBLASLt product for each layer.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "plugins/common/vendor/cublaslt/library.hpp"
#include "plugins/common/vendor/cublaslt/matmul.hpp"
#include "plugins/common/vendor/runtime/choices.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"
#include "plugins/mlp/problem.hpp"

namespace tilesmith::plugin::mlp {
namespace {

namespace cublaslt = vendor::cublaslt;

cublaslt::Matmul layer_as_matmul(const Problem& problem, std::size_t layer) {
  const bool last = layer + 1 == problem.layers();
  return {.dtype = problem.dtype,
          .out_dtype = last ? problem.out_dtype : vendor::stored_as(problem.dtype),
          .m = problem.batch,
          .n = problem.widths[layer + 1],
          .k = problem.widths[layer],
          .batch_count = 1,
          .transpose_a = false,
          .transpose_b = true,
          .bias = problem.bias,
          .activation = last ? Activation::none : problem.activation};
}

class CublasLtMlp final : public Baseline {
 public:
  CublasLtMlp(const Problem& problem, std::span<const std::uint32_t> choices) : bias_(problem.bias) {
    std::size_t scratch_bytes = 0;
    std::array<std::int64_t, 2> widest{};
    for (std::size_t layer = 0; layer < problem.layers(); ++layer) {
      stages_.emplace_back(layer_as_matmul(problem, layer), choices[layer]);
      scratch_bytes = std::max(scratch_bytes, stages_.back().workspace_bytes());
      if (layer + 1 < problem.layers())
        widest[layer % 2] = std::max(widest[layer % 2], problem.widths[layer + 1]);
    }
    scratch_ = layout_.reserve(scratch_bytes);
    for (std::size_t i = 0; i < hidden_.size(); ++i) {
      hidden_[i] = layout_.reserve(problem.batch * widest[i] * size_of(problem.dtype));
    }
    vendor::require_free_memory(layout_.bytes());
  }

  std::string label() const override {
    std::string text;
    for (std::size_t layer = 0; layer < stages_.size(); ++layer) {
      text += fmt::format("{}layer {}: {}", layer == 0 ? "" : "; ", layer, stages_[layer].label());
    }
    return text;
  }

  std::size_t workspace_bytes() const override { return layout_.bytes(); }

  void run(void* const* buffers, void* workspace, void* stream) override {
    const void* input = *buffers++;
    for (std::size_t layer = 0; layer < stages_.size(); ++layer) {
      const void* weights = *buffers++;
      const void* bias = bias_ ? *buffers++ : nullptr;
      void* output = layer + 1 == stages_.size() ? *buffers : hidden_[layer % 2].in(workspace);
      stages_[layer].run({input, weights, bias, output}, scratch_.in(workspace), stream);
      input = output;
    }
  }

 private:
  std::vector<cublaslt::MatmulStage> stages_;
  bool bias_;
  vendor::WorkspaceLayout layout_;
  vendor::WorkspaceLayout::Region scratch_;
  std::array<vendor::WorkspaceLayout::Region, 2> hidden_;  ///< Layers write to these in turn.
};

std::vector<std::uint32_t> cublaslt_options(const Json& keys) {
  const Problem problem = parse_problem(keys);
  std::vector<std::uint32_t> options;
  for (std::size_t layer = 0; layer < problem.layers(); ++layer) {
    options.push_back(cublaslt::count_options(layer_as_matmul(problem, layer)));
  }
  return options;
}

std::unique_ptr<Baseline> cublaslt_create(const Json& keys, std::span<const std::uint32_t> choices) {
  vendor::check_choices(choices, cublaslt_options(keys));
  return std::make_unique<CublasLtMlp>(parse_problem(keys), choices);
}

}  // namespace

Vendor cublaslt_baseline() {
  return {"cuBLASLt", cublaslt::version, cublaslt_options, cublaslt_create};
}

}  // namespace tilesmith::plugin::mlp
