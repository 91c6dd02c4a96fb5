// A program whose calls to cuBLAS, cuBLASLt and cuDNN are known. It runs on the real libraries, and on
// fake_libraries.cpp. Its arguments name some of the cases at the end.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

using Clock = std::chrono::steady_clock;
constexpr float kZero = 0, kHalf = 0.5, kOne = 1;

void check(int status, int line = __builtin_LINE()) {
  if (status == 0) return;
  std::fprintf(stderr, "line %d: status %d\n", line, status);
  std::exit(1);
}

struct Gpu {
  static constexpr std::size_t kBytes = 64 << 20;
  float *a = nullptr, *b = nullptr, *c = nullptr, *workspace = nullptr;
  cublasHandle_t blas = nullptr;

  Gpu() {
    for (float** buffer : {&a, &b, &c, &workspace})
      check(cudaMalloc(reinterpret_cast<void**>(buffer), kBytes));
    check(cublasCreate(&blas));
  }

  void multiply(int m, int n, int k) const {
    check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &kOne, a, m, b, k, &kZero, c, m));
  }
};

void call_cublas(const Gpu& gpu) {
  const auto [a, b, c, workspace, blas] = gpu;
  for (int i = 0; i < 3; ++i) gpu.multiply(2048, 1024, 1536);
  gpu.multiply(2048, 8, 1536);

  // Through dlsym, and through its address.
  Dl_info info{};
  ::dladdr(reinterpret_cast<void*>(cublasCreate), &info);
  const auto gemv =
      reinterpret_cast<decltype(&cublasSgemv)>(::dlsym(::dlopen(info.dli_fname, RTLD_NOW), "cublasSgemv_v2"));
  check(gemv(blas, CUBLAS_OP_T, 40, 24, &kOne, a, 40, b, 1, &kOne, c, 1));
  const volatile auto axpy = cublasSaxpy_64;
  check(axpy(blas, 1000, &kOne, a, 1, c, 1));

  check(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_T, 64, 48, 32, &kHalf, a, CUDA_R_16F, 64,
                                   64L * 32, b, CUDA_R_16F, 48, 48L * 32, &kHalf, c, CUDA_R_32F, 64, 64L * 48,
                                   5, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  const double one = 1;
  check(cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 16, 16, 16, &one, reinterpret_cast<double*>(a), 16,
                    reinterpret_cast<double*>(b), 16, &one, reinterpret_cast<double*>(c), 16));
  check(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
  check(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, 128, 96, 64, &kOne, a, 80, b, 64, &kZero, c, 128));
  check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, -1, 1, 1, &kOne, a, 1, b, 1, &kZero, c, 1) == 0);
}

/// As torch.nn.Linear does.
void call_cublaslt(const Gpu& gpu) {
  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatrixLayout_t weights = nullptr, x = nullptr, y = nullptr;
  check(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
    check(cublasLtMatmulDescSetAttribute(product, name, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gpu.a);
  check(cublasLtMatrixLayoutCreate(&weights, CUDA_R_16BF, 256, 384, 256));
  check(cublasLtMatrixLayoutCreate(&x, CUDA_R_16BF, 256, 72, 256));
  check(cublasLtMatrixLayoutCreate(&y, CUDA_R_16BF, 384, 72, 384));
  for (int i = 0; i < 2; ++i) {
    check(cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(gpu.blas), product, &kOne, gpu.a, weights, gpu.b,
                         x, &kZero, gpu.c, y, gpu.c, y, nullptr, gpu.workspace, Gpu::kBytes, nullptr));
  }
}

void call_cudnn(const Gpu& gpu, cudnnHandle_t cudnn) {
  const auto tensor = [](int n, int c, int h, int w) {
    cudnnTensorDescriptor_t made = nullptr;
    check(cudnnCreateTensorDescriptor(&made));
    check(cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n, c, h, w));
    return made;
  };
  auto *const x = tensor(2, 8, 20, 14), *const y = tensor(2, 12, 10, 14);
  cudnnFilterDescriptor_t w = nullptr;
  cudnnConvolutionDescriptor_t settings = nullptr;
  check(cudnnCreateFilterDescriptor(&w));
  check(cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 12, 4, 3, 5));
  check(cudnnCreateConvolutionDescriptor(&settings));
  check(
      cudnnSetConvolution2dDescriptor(settings, 1, 2, 2, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  check(cudnnSetConvolutionGroupCount(settings, 2));
  check(cudnnSetConvolutionMathType(settings, CUDNN_FMA_MATH));
  check(cudnnConvolutionForward(cudnn, &kOne, x, gpu.a, w, gpu.b, settings,
                                CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, gpu.workspace, Gpu::kBytes, &kZero,
                                y, gpu.c));
  check(cudnnConvolutionBackwardData(cudnn, &kOne, w, gpu.b, y, gpu.c, settings,
                                     CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, gpu.workspace, Gpu::kBytes, &kZero, x,
                                     gpu.a));
  check(cudnnBatchNormalizationForwardInference(cudnn, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, y, gpu.c, y,
                                                gpu.a, tensor(1, 12, 1, 1), gpu.b, gpu.b, gpu.b, gpu.b,
                                                0.125));
}

struct Part {
  cudnnBackendDescriptor_t handle = nullptr;

  explicit Part(cudnnBackendDescriptorType_t kind) { check(cudnnBackendCreateDescriptor(kind, &handle)); }

  template <class T>
  Part& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
            std::initializer_list<T> values) {
    check(cudnnBackendSetAttribute(handle, name, type, std::ssize(values), values.begin()));
    return *this;
  }
  Part& numbers(cudnnBackendAttributeName_t name, std::initializer_list<std::int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Part& link(cudnnBackendAttributeName_t name, std::initializer_list<cudnnBackendDescriptor_t> parts) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts);
  }
  cudnnBackendDescriptor_t finish() const {
    check(cudnnBackendFinalize(handle));
    return handle;
  }
};

cudnnBackendDescriptor_t nhwc_tensor(std::int64_t id, std::int64_t n, std::int64_t c, std::int64_t side,
                                     bool is_virtual = false) {
  return Part(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
      .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, side, side})
      .numbers(CUDNN_ATTR_TENSOR_STRIDES, {side * side * c, 1, side * c, c})
      .numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, {is_virtual})
      .finish();
}

/// Of tensor 1 with the filters 2, and then a ReLU, into tensor 3. They need no GPU.
std::pair<cudnnBackendDescriptor_t, cudnnBackendDescriptor_t> graph_operations() {
  auto* const settings =
      Part(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
          .numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {1, 1})
          .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {1, 1})
          .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {2, 2})
          .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
          .finish();
  auto* const sums = nhwc_tensor(4, 4, 64, 14, true);
  auto* const relu =
      Part(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, {CUDNN_POINTWISE_RELU_FWD})
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
          .finish();
  return {Part(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
              .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {nhwc_tensor(1, 4, 32, 28)})
              .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {nhwc_tensor(2, 64, 32, 3)})
              .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {sums})
              .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {settings})
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, {kOne})
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, {kZero})
              .finish(),
          Part(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
              .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {relu})
              .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {sums})
              .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {nhwc_tensor(3, 4, 64, 14)})
              .finish()};
}

/// On the first engine that works. As in PyTorch, its graph is destroyed before it runs.
cudnnBackendDescriptor_t plan_for(cudnnHandle_t cudnn,
                                  std::initializer_list<cudnnBackendDescriptor_t> operations) {
  auto* const graph = Part(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                          .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {cudnn})
                          .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
                          .finish();
  auto* const heuristic = Part(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                              .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                              .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {CUDNN_HEUR_MODE_A})
                              .finish();
  std::vector<cudnnBackendDescriptor_t> engines(16);
  for (auto& engine : engines) engine = Part(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle;
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                 std::ssize(engines), &count, engines.data()));
  for (std::int64_t i = 0; i < std::min(count, std::ssize(engines)); ++i) {
    auto* const plan = Part(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                           .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {cudnn})
                           .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {engines[i]})
                           .handle;
    if (cudnnBackendFinalize(plan) != CUDNN_STATUS_SUCCESS) continue;
    for (auto* const part : {engines[i], heuristic, graph}) check(cudnnBackendDestroyDescriptor(part));
    return plan;
  }
  return nullptr;
}

void call_every_library() {
  const auto [convolution, relu] = graph_operations();  // Before CUDA starts.
  const Gpu gpu;
  call_cublas(gpu);
  call_cublaslt(gpu);
  cudnnHandle_t cudnn = nullptr;
  check(cudnnCreate(&cudnn));
  call_cudnn(gpu, cudnn);
  auto* const plan = plan_for(cudnn, {convolution, relu});
  auto* const buffers =
      Part(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {1, 2, 3})
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, {gpu.a, gpu.b, gpu.c})
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {gpu.workspace})
          .finish();
  for (int i = 0; i < 4; ++i) check(cudnnBackendExecute(cudnn, plan, buffers));
  check(cudaDeviceSynchronize());
}

void planted_work() {
  for (const auto end = Clock::now() + std::chrono::milliseconds(50); Clock::now() < end;) {
  }
}

/// A signal would cut this sleep short.
void planted_wait() {
  const timespec time{.tv_nsec = 50'000'000};
  check(::nanosleep(&time, nullptr));
}

void leave_gaps() {
  const Gpu gpu;
  const auto use_gpu = [&gpu] {
    gpu.multiply(64, 64, 64);
    check(cudaDeviceSynchronize());
  };
  use_gpu();
  planted_work();
  use_gpu();
  std::thread([&] {
    use_gpu();
    planted_wait();
    use_gpu();
  }).join();
}

// The cases from here on are only for the fake libraries.

void multiply_without_handle() {
  cublasSgemm({}, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &kOne, {}, 8, {}, 8, &kZero, {}, 8);
}

/// In a module, this runs while dlopen holds the loader's lock.
__attribute__((constructor)) void wait_for_threads() {
  if (std::getenv("CALL_IN_CONSTRUCTOR") == nullptr) return;
  ::alarm(20);
  std::thread(graph_operations).join();
  const Gpu gpu;
  std::thread(multiply_without_handle).join();
}

void call_at_the_top_of_a_stack() {
  const Gpu gpu;
  constexpr std::size_t kBytes = 1 << 19;
  auto* stack = static_cast<char*>(::mmap({}, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  check(::mprotect(stack, kBytes, PROT_READ | PROT_WRITE));
  // The later ones have their arguments on both sides of a page's end.
  for (std::size_t unused = 0; unused < 4096 + 256; unused += unused == 0 ? 4096 - 256 : 16) {
    ucontext_t caller, coroutine;
    ::getcontext(&coroutine);
    coroutine.uc_stack = {.ss_sp = stack, .ss_size = kBytes - unused};
    coroutine.uc_link = &caller;
    ::makecontext(&coroutine, multiply_without_handle, 0);
    check(::swapcontext(&caller, &coroutine));
  }
}

void use_a_small_stack() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  check(::pthread_attr_setstacksize(&attributes, 16 << 10));
  const auto fill = [](void*) -> void* {
    volatile char bytes[8000];
    for (volatile char& byte : bytes) byte = 1;
    return nullptr;
  };
  pthread_t thread{};
  check(::pthread_create(&thread, &attributes, fill, nullptr));
  check(::pthread_join(thread, nullptr));
}

/// As a program does that sets its title.
void move_the_environment() {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    char* const old = *variable;
    *variable = ::strdup(old);
    std::memset(old, 0, std::strlen(old));
  }
}

/// Each differs from a layer in one way, and has its own n.
void call_unlike_layers() {
  const Gpu gpu;
  constexpr auto kNothing = CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET;
  auto multiply = [n = 8](cublasLtMatmulDescAttributes_t name, std::int64_t value, int ldc = 16,
                          cublasLtMatrixLayoutAttribute_t of_d = CUBLASLT_MATRIX_LAYOUT_ORDER,
                          int d_value = 0) mutable {
    cublasLtMatmulDesc_t product = nullptr;
    cublasLtMatrixLayout_t a = nullptr, b = nullptr, c = nullptr, d = nullptr;
    const auto bias = CUBLASLT_EPILOGUE_BIAS;
    cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &bias, sizeof bias);
    cublasLtMatmulDescSetAttribute(product, name, &value, sizeof value);
    for (auto* layout : {&a, &b, &d})
      cublasLtMatrixLayoutCreate(layout, CUDA_R_16F, 16, layout == &a ? 16 : n, 16);
    cublasLtMatrixLayoutCreate(&c, CUDA_R_16F, 16, n++, ldc);
    cublasLtMatrixLayoutSetAttribute(d, of_d, &d_value, sizeof d_value);
    cublasLtMatmul({}, product, &kOne, {}, a, {}, b, &kOne, {}, c, {}, d, {}, {}, 0, {});
  };
  multiply(kNothing, 0, 0);
  multiply(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_32F);
  multiply(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, 16, 16, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2);
  multiply(kNothing, 0, 16, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  for (const auto pointer : {CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER,
                             CUBLASLT_MATMUL_DESC_AMAX_D_POINTER})
    multiply(pointer, 256);
  for (const cudaDataType old : {CUDA_R_32F, CUDA_R_8I}) {
    cublasGemmStridedBatchedEx({}, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &kOne, {}, CUDA_R_16BF, 8, 64, {},
                               CUDA_R_16BF, 8, 64, &kZero, {}, CUDA_R_16BF, 8, 64, 1,
                               static_cast<cublasComputeType_t>(old), CUBLAS_GEMM_DEFAULT);
  }
}

}  // namespace

extern "C" void run_case(const char* name) {
  if (name == std::string_view("calls")) call_every_library();
  if (name == std::string_view("gaps")) leave_gaps();
  if (name == std::string_view("one")) Gpu().multiply(8, 8, 8);
  if (name == std::string_view("coroutine")) call_at_the_top_of_a_stack();
  if (name == std::string_view("small_stack")) use_a_small_stack();
  if (name == std::string_view("title")) move_the_environment();
  if (name == std::string_view("unlike")) call_unlike_layers();
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) run_case(argv[i]);
}
