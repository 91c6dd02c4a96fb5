#include "tracer/injection/libraries/cublas_types.hpp"

#include <cmath>

namespace tilesmith::trace {
namespace {

/// NaN for what is no real number that the host can read.
double real_at(const void* address, cudaDataType type) {
  if (address == nullptr) return NAN;
  const auto real_part = [](const auto* parts) { return parts[1] == 0 ? double{parts[0]} : NAN; };
  switch (type) {
    case CUDA_R_16F:
      return __half2float(*static_cast<const __half*>(address));
    case CUDA_R_32F:
      return *static_cast<const float*>(address);
    case CUDA_R_64F:
      return *static_cast<const double*>(address);
    case CUDA_R_32I:
      return *static_cast<const int*>(address);
    case CUDA_C_32F:
      return real_part(static_cast<const float*>(address));
    case CUDA_C_64F:
      return real_part(static_cast<const double*>(address));
    default:
      return NAN;
  }
}

}  // namespace

const char* cuda_type_name(cudaDataType type) {
  static constexpr std::array<std::pair<cudaDataType, const char*>, 12> kNames{{{CUDA_R_16F, "f16"},
                                                                                {CUDA_R_16BF, "bf16"},
                                                                                {CUDA_R_32F, "f32"},
                                                                                {CUDA_R_64F, "f64"},
                                                                                {CUDA_R_8F_E4M3, "e4m3"},
                                                                                {CUDA_R_8F_E5M2, "e5m2"},
                                                                                {CUDA_R_4F_E2M1, "e2m1"},
                                                                                {CUDA_R_8I, "i8"},
                                                                                {CUDA_R_8U, "u8"},
                                                                                {CUDA_R_32I, "i32"},
                                                                                {CUDA_C_32F, "complex_f32"},
                                                                                {CUDA_C_64F, "complex_f64"}}};
  for (const auto& [known, name] : kNames) {
    if (known == type) return name;
  }
  return "other";
}

cublasComputeType_t as_compute_type(int passed) {
  switch (passed) {
    case CUDA_R_16F:
      return CUBLAS_COMPUTE_16F;
    case CUDA_R_32F:
    case CUDA_C_32F:
      return CUBLAS_COMPUTE_32F;
    case CUDA_R_64F:
    case CUDA_C_64F:
      return CUBLAS_COMPUTE_64F;
    case CUDA_R_32I:
      return CUBLAS_COMPUTE_32I;
    default:
      return static_cast<cublasComputeType_t>(passed);
  }
}

const char* compute_name(cublasComputeType_t compute, cudaDataType type) {
  const bool has_f32_inputs = type == CUDA_R_32F || type == CUDA_C_32F;
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return "f16";
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return "f32";
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return has_f32_inputs && may_use_tf32() ? "tf32" : "f32";
    case CUBLAS_COMPUTE_32F_FAST_16F:
      return has_f32_inputs ? "fast_f16" : "f32";
    case CUBLAS_COMPUTE_32F_FAST_16BF:
      return has_f32_inputs ? "fast_bf16" : "f32";
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return "f64";
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return "i32";
    default:
      return "other";
  }
}

const char* transposition_name(cublasOperation_t operation) {
  return operation == CUBLAS_OP_N ? "n" : operation == CUBLAS_OP_T ? "t" : "c";
}

void add_scales(CallFacts& facts, cudaDataType type, const void* alpha, const void* beta, bool are_on_host) {
  facts.scales(real_at(are_on_host ? alpha : nullptr, type), real_at(are_on_host ? beta : nullptr, type));
}

}  // namespace tilesmith::trace
