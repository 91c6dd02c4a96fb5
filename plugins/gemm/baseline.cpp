// The gemm baseline: one cuBLASLt product.
#include "plugins/common/vendor/cublaslt/library.hpp"
#include "plugins/common/vendor/cublaslt/matmul.hpp"
#include "plugins/common/vendor/runtime/choices.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm {
namespace {

namespace cublaslt = vendor::cublaslt;

cublaslt::Matmul as_matmul(const Problem& problem) {
  return {.dtype = problem.dtype,
          .out_dtype = problem.out_dtype,
          .m = problem.m,
          .n = problem.n,
          .k = problem.k,
          .batch_count = problem.batch_count,
          .transpose_a = problem.transpose_a,
          .transpose_b = problem.transpose_b,
          .bias = problem.bias,
          .activation = problem.activation};
}

class CublasLtGemm final : public Baseline {
 public:
  CublasLtGemm(const Problem& problem, std::uint32_t choice)
      : stage_(as_matmul(problem), choice), bias_(problem.bias), scaled_(problem.is_scaled()) {
    vendor::require_free_memory(stage_.workspace_bytes());
  }

  std::string label() const override { return stage_.label(); }
  std::size_t workspace_bytes() const override { return stage_.workspace_bytes(); }

  void run(void* const* buffers, void* workspace, void* stream) override {
    void* const* const rest = buffers + (scaled_ ? 4 : 2);
    stage_.run({.a = buffers[0],
                .b = buffers[1],
                .bias = bias_ ? rest[0] : nullptr,
                .c = rest[bias_ ? 1 : 0],
                .scale_a = scaled_ ? buffers[2] : nullptr,
                .scale_b = scaled_ ? buffers[3] : nullptr},
               workspace, stream);
  }

 private:
  cublaslt::MatmulStage stage_;
  bool bias_, scaled_;
};

std::vector<std::uint32_t> cublaslt_options(const Json& keys) {
  return {cublaslt::count_options(as_matmul(parse_problem(keys)))};
}

std::unique_ptr<Baseline> cublaslt_create(const Json& keys, std::span<const std::uint32_t> choices) {
  vendor::check_choices(choices, cublaslt_options(keys));
  return std::make_unique<CublasLtGemm>(parse_problem(keys), choices[0]);
}

}  // namespace

Vendor cublaslt_baseline() {
  return {"cuBLASLt", cublaslt::version, cublaslt_options, cublaslt_create};
}

}  // namespace tilesmith::plugin::gemm
