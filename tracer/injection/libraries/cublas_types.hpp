#pragma once

#include <cublas_v2.h>

#include "tracer/injection/libraries/function.hpp"

// The words for what cuBLAS and cuBLASLt share.

namespace tilesmith::trace {

const char* cuda_type_name(cudaDataType type);

/// Programs from before CUDA 11 pass a cudaDataType in its place.
cublasComputeType_t as_compute_type(int passed);

/// The precision in which inputs of `type` are multiplied and summed.
const char* compute_name(cublasComputeType_t compute, cudaDataType type);

const char* transposition_name(cublasOperation_t operation);

/// Notes `alpha` and `beta`, which are of `type`. Those in the GPU's memory are not read.
void add_scales(CallFacts& facts, cudaDataType type, const void* alpha, const void* beta, bool are_on_host);

}  // namespace tilesmith::trace
