// A CUDA driver whose GPU is the host, for the real worker. A cubin's kernels are found, by their names,
// among those that kernels.cpp has compiled from the same sources. A kernel's time is the count of its
// threads.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/host_gpu/cuda_on_host.hpp"

namespace {

struct Kernel {
  void (*run)(void** arguments);
  std::vector<std::size_t> sizes;
  bool is_one_thread;
};

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

template <class Target, class Value>
CUresult give(Target* target, Value value) {
  *target = Target(value);
  return CUDA_SUCCESS;
}

// ---- The stream

struct Work {
  std::function<void()> run;
  bool overlaps = false;
};
using Graph = std::vector<Work>;

Graph* capturing = nullptr;
std::function<void()> pending;  // The latest work waits until something needs it.
double clock_ms = 0;

CUresult finish() {
  if (pending) std::exchange(pending, nullptr)();
  return CUDA_SUCCESS;
}

// A launch that overlaps is as early as it can be: it runs before the one before it, until it waits.
CUresult enqueue(Work work) {
  if (capturing != nullptr) {
    capturing->push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  if (work.overlaps) work.run();
  finish();
  if (!work.overlaps) pending = std::move(work.run);
  return CUDA_SUCCESS;
}

CUresult launch(const CUlaunchConfig* config, const Kernel* kernel, void** arguments) {
  std::vector<std::string> values;
  values.reserve(kernel->sizes.size());
  for (const std::size_t size : kernel->sizes) values.emplace_back(static_cast<char*>(*arguments++), size);
  const unsigned blocks = kernel->is_one_thread ? 1 : config->gridDimX;
  const unsigned threads = kernel->is_one_thread ? 1 : config->blockDimX;
  const auto run = [=]() mutable {
    std::vector<void*> pointers;
    pointers.reserve(values.size());
    for (std::string& value : values) pointers.push_back(value.data());
    gridDim = {blocks, 1, 1};
    blockDim = {threads, 1, 1};
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel->run(pointers.data());
    }
    clock_ms += 1 + 1e-3 * blocks * threads;
  };
  const auto is_overlap = [](const CUlaunchAttribute& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  };
  return enqueue({run, std::any_of(config->attrs, config->attrs + config->numAttrs, is_overlap)});
}

// ---- Memory

/// Addresses this far around an allocation fault, as they would on a GPU, and do not hit the worker's own
/// data.
constexpr std::size_t kMoat = std::size_t{1} << 36;
std::map<char*, std::size_t> allocations;

CUresult allocate(char** memory, std::size_t bytes) {
  void* land =
      ::mmap(nullptr, bytes + 2 * kMoat, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (land == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *memory = static_cast<char*>(land) + kMoat;
  allocations[*memory] = bytes;
  return ::mprotect(*memory, bytes, PROT_READ | PROT_WRITE) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult release(char* memory) {
  finish();
  ::munmap(memory - kMoat, allocations.extract(memory).mapped() + 2 * kMoat);
  return CUDA_SUCCESS;
}

CUresult copy_now(void* to, const void* from, std::size_t bytes) {
  finish();
  return give(&to, std::memcpy(to, from, bytes));
}

CUresult copy_later(void* to, const void* from, std::size_t bytes) {
  return enqueue({[=] { std::memcpy(to, from, bytes); }});
}

template <class Word>
CUresult set_words(Word* to, Word value, std::size_t count) {
  return enqueue({[=] { std::fill_n(to, count, value); }});
}

// ---- The rest

CUresult attribute(int* value, CUdevice_attribute which) {
  const std::map<CUdevice_attribute, int> known{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10}};
  return give(value, known.contains(which) ? known.at(which) : 0);
}

CUresult find_kernel(const Kernel** kernel, CUmodule /*module*/, const char* name) {
  return kernels().contains(name) ? give(kernel, &kernels().at(name)) : CUDA_ERROR_NOT_FOUND;
}

void* driver_function(const std::string& name) {
  const auto as_pointer = [](auto function) { return reinterpret_cast<void*>(+function); };
  const std::map<std::string, void*> functions{
      {"cuDriverGetVersion", as_pointer([](int* version) { return give(version, CUDA_VERSION); })},
      {"cuDeviceGetCount", as_pointer([](int* count) { return give(count, 1); })},
      {"cuDeviceGetName", as_pointer([](char* text) { return give(&text, std::memcpy(text, "Host", 5)); })},
      {"cuDeviceTotalMem", as_pointer([](std::size_t* bytes) { return give(bytes, 16 << 20); })},
      {"cuDeviceGetAttribute", as_pointer(attribute)},
      {"cuMemAlloc", as_pointer(allocate)},
      {"cuMemFree", as_pointer(release)},
      {"cuMemsetD8Async", as_pointer(set_words<unsigned char>)},
      {"cuMemsetD16Async", as_pointer(set_words<unsigned short>)},
      {"cuMemcpyHtoDAsync", as_pointer(copy_now)},
      {"cuMemcpyDtoHAsync", as_pointer(copy_now)},
      {"cuMemcpyDtoDAsync", as_pointer(copy_later)},
      {"cuMemcpyAsync", as_pointer(copy_later)},
      {"cuFuncGetAttribute", as_pointer([](int* value, CUfunction_attribute which) {
         return give(value, which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
       })},
      {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
       as_pointer([](int* blocks) { return give(blocks, 32); })},
      {"cuModuleGetFunction", as_pointer(find_kernel)},
      {"cuLaunchKernelEx", as_pointer(launch)},
      {"cuStreamSynchronize", as_pointer(finish)},
      {"cuEventCreate", as_pointer([](double** event) { return give(event, new double); })},
      {"cuEventDestroy",
       as_pointer([](const double* event) { return finish(), delete event, CUDA_SUCCESS; })},
      {"cuEventRecordWithFlags",
       as_pointer([](double* event) { return enqueue({[=] { *event = clock_ms; }}); })},
      {"cuEventElapsedTime",
       as_pointer([](float* ms, const double* start, const double* end) { return give(ms, *end - *start); })},
      {"cuStreamBeginCapture", as_pointer([] { return give(&capturing, new Graph); })},
      {"cuStreamEndCapture",
       as_pointer([](CUstream, Graph** graph) { return give(graph, std::exchange(capturing, nullptr)); })},
      {"cuGraphInstantiateWithFlags",
       as_pointer([](Graph** copy, const Graph* graph) { return give(copy, new Graph(*graph)); })},
      {"cuGraphDestroy", as_pointer([](const Graph* graph) { return delete graph, CUDA_SUCCESS; })},
      {"cuGraphExecDestroy", as_pointer([](const Graph* graph) { return delete graph, CUDA_SUCCESS; })},
      {"cuGraphLaunch", as_pointer([](const Graph* graph) {
         for (const Work& work : *graph) enqueue(work);
         return CUDA_SUCCESS;
       })}};
  return functions.contains(name) ? functions.at(name) : as_pointer([] { return CUDA_SUCCESS; });
}

}  // namespace

void cudaGridDependencySynchronize() {
  const auto place = std::tuple(threadIdx, blockIdx, blockDim, gridDim);
  finish();
  std::tie(threadIdx, blockIdx, blockDim, gridDim) = place;
}

void add_kernel(const void* kernel, void (*run)(void** arguments), std::size_t count,
                const std::size_t* sizes, bool is_one_thread) {
  Dl_info symbol{};
  ::dladdr(kernel, &symbol);
  kernels()[symbol.dli_sname] = {run, {sizes, sizes + count}, is_one_thread};
}

extern "C" CUresult cuGetProcAddress_v2(const char* name, void** function, int /*version*/,
                                        cuuint64_t /*flags*/, CUdriverProcAddressQueryResult* /*status*/) {
  return give(function, driver_function(name));
}

// core/runtime/ finds its functions by their symbols.
using Exported = void (*)();
#define EXPORT(name, version)                                  \
  extern "C" Exported resolve_##name() {                       \
    return reinterpret_cast<Exported>(driver_function(#name)); \
  }                                                            \
  extern "C" void export_##name() __asm__(#name version) __attribute__((ifunc("resolve_" #name)));
// clang-format off
EXPORT(cuInit, "") EXPORT(cuCtxGetCurrent, "") EXPORT(cuCtxGetId, "")
EXPORT(cuCtxGetDevice, "") EXPORT(cuDevicePrimaryCtxRetain, "") EXPORT(cuCtxPushCurrent, "_v2")
EXPORT(cuCtxPopCurrent, "_v2") EXPORT(cuDeviceGetAttribute, "") EXPORT(cuModuleLoadData, "")
EXPORT(cuModuleUnload, "") EXPORT(cuModuleGetFunction, "") EXPORT(cuModuleGetGlobal, "_v2")
EXPORT(cuFuncGetAttribute, "") EXPORT(cuFuncSetAttribute, "") EXPORT(cuMemAlloc, "_v2")
EXPORT(cuMemFree, "_v2") EXPORT(cuMemcpyAsync, "") EXPORT(cuMemsetD8Async, "")
EXPORT(cuTensorMapEncodeTiled, "") EXPORT(cuLaunchKernelEx, "") EXPORT(cuStreamSynchronize, "")
EXPORT(cuCtxSynchronize, "") EXPORT(cuStreamIsCapturing, "") EXPORT(cuMemHostAlloc, "")
EXPORT(cuMemFreeHost, "") EXPORT(cuPointerGetAttribute, "") EXPORT(cuStreamCreate, "")
EXPORT(cuStreamDestroy, "_v2") EXPORT(cuEventCreate, "") EXPORT(cuEventDestroy, "_v2")
EXPORT(cuEventRecord, "") EXPORT(cuStreamWaitEvent, "") EXPORT(cuStreamBeginCapture, "_v2")
EXPORT(cuStreamEndCapture, "") EXPORT(cuGraphInstantiateWithFlags, "") EXPORT(cuGraphLaunch, "")
EXPORT(cuGraphDestroy, "") EXPORT(cuGraphExecDestroy, "")
EXPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor, "")
    // clang-format on
