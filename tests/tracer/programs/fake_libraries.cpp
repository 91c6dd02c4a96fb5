// As much of the runtime, cuBLAS, cuBLASLt and cuDNN as library_cases.cpp uses. Each call that computes gives
// the fake CUPTI a launch and a kernel, whose time grows with its work.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <vector>

#include "tests/tracer/programs/fake_cupti.hpp"

namespace {

std::uint32_t correlation = 1000;

template <class Status>
Status launch(const char* kernel, std::int64_t work) {
  const std::uint64_t now =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const CUpti_ActivityAPI call{CUPTI_ACTIVITY_KIND_RUNTIME,
                               CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                               now,
                               now,
                               0,
                               static_cast<std::uint32_t>(::gettid()),
                               ++correlation};
  const CUpti_ActivityKernel9 run{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                  .start = now,
                                  .end = now + 1000 + work / 10'000,
                                  .correlationId = correlation,
                                  .name = kernel};
  tilesmith::test::queue_record(&call, sizeof call);
  tilesmith::test::queue_record(&run, sizeof run);
  return {};
}

/// Every kind of descriptor.
using Settings = std::map<int, std::vector<int>>;

Settings& settings(const void* handle) {
  return *static_cast<Settings*>(const_cast<void*>(handle));
}

template <class Status, class Handle>
Status create(Handle* handle, Settings first = {}) {
  *handle = reinterpret_cast<Handle>(new Settings(std::move(first)));
  return {};
}

cudnnStatus_t keep(void* handle, const Settings& more) {
  for (const auto& [name, values] : more) settings(handle)[name] = values;
  return {};
}

cublasStatus_t get_bytes(const void* handle, int name, void* bytes, std::size_t size) {
  const int value = settings(handle)[name].empty() ? 0 : settings(handle)[name][0];
  std::memcpy(std::memset(bytes, 0, size), &value, sizeof value);
  return {};
}

enum Setting { kSizes, kStrides, kPadding, kMath };
cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;

}  // namespace

cudaError_t cudaMalloc(void** buffer, size_t /*bytes*/) {
  *buffer = nullptr;
  const char* tracer = std::getenv("CUDA_INJECTION64_PATH");
  if (tracer != nullptr)
    reinterpret_cast<int (*)()>(::dlsym(::dlopen(tracer, RTLD_NOW), "InitializeInjection"))();
  return {};
}
cudaError_t cudaDeviceSynchronize() {
  return {};
}

cublasStatus_t cublasCreate(cublasHandle_t*) {
  return {};
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  math_mode = mode;
  return {};
}
cublasStatus_t cublasGetMathMode(cublasHandle_t, cublasMath_t* mode) {
  *mode = math_mode;
  return {};
}
cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t* mode) {
  *mode = CUBLAS_POINTER_MODE_HOST;
  return {};
}
cublasStatus_t cublasSgemm(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k,
                           const float*, const float*, int, const float*, int, const float*, float*, int) {
  if (m < 0) return CUBLAS_STATUS_INVALID_VALUE;
  return cublasLtMatmul({}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, std::size_t{1} * m * n * k,
                        {});
}
cublasStatus_t cublasDgemm(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const double*,
                           const double*, int, const double*, int, const double*, double*, int) {
  return launch<cublasStatus_t>("dgemm", 0);
}
cublasStatus_t cublasSgemv(cublasHandle_t, cublasOperation_t, int, int, const float*, const float*, int,
                           const float*, int, const float*, float*, int) {
  return launch<cublasStatus_t>("gemv", 0);
}
cublasStatus_t cublasSaxpy_64(cublasHandle_t, int64_t, const float*, const float*, int64_t, float*, int64_t) {
  return launch<cublasStatus_t>("axpy", 0);
}
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                          const void*, const void*, cudaDataType, int, long long, const void*,
                                          cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                          long long, int, cublasComputeType_t, cublasGemmAlgo_t algorithm) {
  return algorithm == CUBLAS_GEMM_DEFAULT ? launch<cublasStatus_t>("batched", 0)
                                          : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t) {
  return create<cublasStatus_t>(
      made, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {compute}}, {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, {-1}}});
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                              size_t) {
  settings(product)[name] = {*static_cast<const int*>(value)};
  return {};
}
cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t name, void* value, size_t size,
                                              size_t*) {
  return get_bytes(product, name, value, size);
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create<cublasStatus_t>(made, {{CUBLASLT_MATRIX_LAYOUT_TYPE, {type}},
                                       {CUBLASLT_MATRIX_LAYOUT_ROWS, {static_cast<int>(rows)}},
                                       {CUBLASLT_MATRIX_LAYOUT_COLS, {static_cast<int>(columns)}},
                                       {CUBLASLT_MATRIX_LAYOUT_LD, {static_cast<int>(leading)}}});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t) {
  settings(layout)[name] = {*static_cast<const int*>(value)};
  return {};
}
cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, void* value,
                                                size_t size, size_t*) {
  return get_bytes(layout, name, value, size);
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*,
                              cublasLtMatrixLayout_t, const void*, cublasLtMatrixLayout_t, const void*,
                              const void*, cublasLtMatrixLayout_t, void*, cublasLtMatrixLayout_t,
                              const cublasLtMatmulAlgo_t*, void*, size_t work, cudaStream_t) {
  return launch<cublasStatus_t>("matmul", static_cast<std::int64_t>(work));
}

cudnnStatus_t cudnnCreate(cudnnHandle_t*) {
  return {};
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) {
  return create<cudnnStatus_t>(made);
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) {
  return create<cudnnStatus_t>(made);
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) {
  return create<cudnnStatus_t>(made);
}
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t, cudnnDataType_t,
                                         int n, int c, int h, int w) {
  return keep(tensor, {{kSizes, {n, c, h, w}}, {kStrides, {c * h * w, h * w, w, 1}}});
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t, cudnnTensorFormat_t,
                                         int k, int c, int h, int w) {
  return keep(filter, {{kSizes, {k, c, h, w}}});
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w,
                                              int u, int v, int, int, cudnnConvolutionMode_t,
                                              cudnnDataType_t) {
  return keep(convolution, {{kPadding, {pad_h, pad_w}}, {kStrides, {u, v}}});
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t, int) {
  return {};
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  return keep(convolution, {{kMath, {math}}});
}
cudnnStatus_t cudnnGetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t* math) {
  get_bytes(convolution, kMath, math, sizeof *math);
  return {};
}
cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int, cudnnDataType_t* type,
                                         int* rank, int* sizes, int* strides) {
  *type = CUDNN_DATA_FLOAT;
  *rank = 4;
  std::ranges::copy(settings(tensor)[kSizes], sizes);
  std::ranges::copy(settings(tensor)[kStrides], strides);
  return {};
}
cudnnStatus_t cudnnGetFilterNdDescriptor(cudnnFilterDescriptor_t filter, int, cudnnDataType_t* type,
                                         cudnnTensorFormat_t* format, int* rank, int* sizes) {
  *type = CUDNN_DATA_FLOAT;
  *format = CUDNN_TENSOR_NCHW;
  *rank = 4;
  std::ranges::copy(settings(filter)[kSizes], sizes);
  return {};
}
cudnnStatus_t cudnnGetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int, int* rank,
                                              int* padding, int* stride, int* dilation,
                                              cudnnConvolutionMode_t* mode, cudnnDataType_t* compute) {
  *rank = 2;
  std::ranges::copy(settings(convolution)[kPadding], padding);
  std::ranges::copy(settings(convolution)[kStrides], stride);
  std::fill_n(dilation, 2, 1);
  *mode = CUDNN_CROSS_CORRELATION;
  *compute = CUDNN_DATA_FLOAT;
  return {};
}
cudnnStatus_t cudnnGetActivationDescriptor(cudnnActivationDescriptor_t, cudnnActivationMode_t*,
                                           cudnnNanPropagation_t*, double*) {
  return CUDNN_STATUS_NOT_SUPPORTED;
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, const void*, cudnnTensorDescriptor_t, const void*,
                                      cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t,
                                      cudnnConvolutionFwdAlgo_t, void*, size_t, const void*,
                                      cudnnTensorDescriptor_t, void*) {
  return launch<cudnnStatus_t>("convolve", 0);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t, const void*, cudnnFilterDescriptor_t, const void*,
                                           cudnnTensorDescriptor_t, const void*, cudnnConvolutionDescriptor_t,
                                           cudnnConvolutionBwdDataAlgo_t, void*, size_t, const void*,
                                           cudnnTensorDescriptor_t, void*) {
  return launch<cudnnStatus_t>("gradient", 0);
}
cudnnStatus_t cudnnBatchNormalizationForwardInference(cudnnHandle_t, cudnnBatchNormMode_t, const void*,
                                                      const void*, cudnnTensorDescriptor_t, const void*,
                                                      cudnnTensorDescriptor_t, void*, cudnnTensorDescriptor_t,
                                                      const void*, const void*, const void*, const void*,
                                                      double epsilon) {
  return epsilon == 0.125 ? launch<cudnnStatus_t>("normalize", 0) : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t* made) {
  return create<cudnnStatus_t>(made);
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t part) {
  delete &settings(part);
  return {};
}
cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,
                                       cudnnBackendAttributeType_t, int64_t, const void*) {
  return {};
}
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t, int64_t* count, void* elements) {
  *count = 1;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)
    *static_cast<cudnnBackendNumericalNote_t*>(elements) = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  return {};
}
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t) {
  return {};
}
cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t) {
  launch<cudnnStatus_t>("reorder", 0);
  return launch<cudnnStatus_t>("engine", 1'000'000);
}
