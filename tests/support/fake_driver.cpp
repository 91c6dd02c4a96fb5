// Stands in for libcuda.so.1, so that an export's calls are tested without a GPU. It only keeps a log. Built
// against the real cuda.h, it also checks the export's own declarations of the driver.
#include "tests/support/fake_driver.hpp"

#include <cuda.h>
#include <elf.h>

#include <cstring>
#include <mutex>
#include <span>
#include <sstream>
#include <utility>

namespace {

tilesmith::test::FakeDriver state;
std::mutex recording;  ///< Only calls may come from several threads.

template <class... Parts>
CUresult note(const Parts&... parts) {
  std::ostringstream line;
  ((line << parts), ...);
  const std::lock_guard lock(recording);
  state.log.push_back(line.str());
  return CUDA_SUCCESS;
}

template <class Target, class Value>
CUresult give(Target* target, Value value) {
  *target = Target(value);
  return CUDA_SUCCESS;
}

/// A module is its image. A cubin has its names ahead of its section headers.
bool holds(CUmodule module, const char* symbol) {
  const auto* image = reinterpret_cast<const char*>(module);
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return std::strstr(image, symbol) != nullptr;
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return std::string_view(image, header.e_shoff).find(symbol) != std::string_view::npos;
}

}  // namespace

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
extern "C" {
tilesmith::test::FakeDriver* fake_driver() {
  return &state;
}

CUresult cuInit(unsigned flags) {
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, state.contexts.back());
}
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return give(id, state.contexts.back());
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return give(device, 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, std::uintptr_t{1});
}
CUresult cuCtxSynchronize() {
  return note("wait");
}
CUresult cuStreamSynchronize(CUstream stream) {
  return note("wait");
}
CUresult cuModuleUnload(CUmodule module) {
  return note("unload");
}
CUresult cuMemFree(CUdeviceptr address) {
  return note("free");
}

CUresult cuCtxPushCurrent(CUcontext context) {
  state.contexts.push_back(reinterpret_cast<std::uintptr_t>(context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  state.contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, state.arch / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, state.arch % 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, 10);
  return attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN ? give(value, state.shared_bytes)
                                                                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  give(module, const_cast<void*>(image));
  return note(std::memcmp(image, "\177ELF", 4) == 0 ? "load cubin" : "load ptx");
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  if (!holds(module, symbol)) return CUDA_ERROR_NOT_FOUND;
  return give(function, const_cast<char*>(symbol));
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, std::size_t* bytes, CUmodule module, const char* symbol) {
  if (!holds(module, symbol)) return CUDA_ERROR_NOT_FOUND;
  give(address, 0xC000);
  return note("find ", symbol);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, 1024);
  return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? give(value, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  state.shared_opt_ins[function] = value;
  return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? CUDA_SUCCESS
                                                                      : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  give(address, std::exchange(state.next_address, state.next_address + (bytes + 255) / 256 * 256));
  return note("allocate ", bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return note("copy ", bytes, std::hex, " from ", from, " to ", to);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  return note("clear ", bytes, std::hex, " at ", to);
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  if (flags != (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) return CUDA_ERROR_INVALID_VALUE;
  *memory = state.pinned.emplace_back(bytes).data();
  return note("pin ", bytes);
}

CUresult cuMemFreeHost(void* memory) {
  state.pinned.remove_if([memory](const std::vector<char>& block) { return block.data() == memory; });
  return note("unpin");
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
    return give(static_cast<CUdeviceptr*>(value), address);
  if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return CUDA_ERROR_INVALID_VALUE;
  if (address == 0xA000) return give(static_cast<CUmemorytype*>(value), CU_MEMORYTYPE_DEVICE);
  for (const std::vector<char>& block : state.pinned) {
    if (address - reinterpret_cast<std::uintptr_t>(block.data()) < block.size())
      return give(static_cast<CUmemorytype*>(value), CU_MEMORYTYPE_HOST);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return flags == CU_STREAM_NON_BLOCKING ? give(stream, ++state.streams) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuStreamDestroy(CUstream stream) {
  --state.streams;
  return CUDA_SUCCESS;
}
CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return flags == CU_EVENT_DISABLE_TIMING ? give(event, std::uintptr_t{1}) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuEventDestroy(CUevent event) {
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  state.events.push_back("record on " + std::to_string(reinterpret_cast<std::uintptr_t>(stream)));
  return CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return give(status, state.is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  state.events.push_back("wait on " + std::to_string(reinterpret_cast<std::uintptr_t>(stream)));
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return mode == CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return give(graph, std::uintptr_t{1});
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return give(executable, std::uintptr_t{1});
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return note("graph");
}
CUresult cuGraphDestroy(CUgraph graph) {
  return CUDA_SUCCESS;
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t axes, void* address,
                                const cuuint64_t* sides, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  const bool usual = type == CU_TENSOR_MAP_DATA_TYPE_UINT32 && swizzle == CU_TENSOR_MAP_SWIZZLE_64B &&
                     promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  if (!usual || axes != 2) return CUDA_ERROR_NOT_SUPPORTED;
  give(map->opaque, reinterpret_cast<std::uintptr_t>(address));
  return note("map ", sides[1], " x ", sides[0], " by ", strides[0], " in boxes of ", box[1], " x ", box[0],
              ", steps ", steps[1], " x ", steps[0]);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t shared_bytes) {
  return give(blocks, 128 / threads);
}
CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  return give(value, 2048);
}
CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) {
  return limit == CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT ? note("room for ", value, " launches")
                                                            : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent event) {
  return CUDA_SUCCESS;
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  give(array, std::uintptr_t{0xA44A});
  return note("array of ", shape->Width, " x ", shape->Height, " x ", shape->Depth, ", ", shape->NumChannels,
              " of ", shape->Format, ", flags ", shape->Flags);
}
CUresult cuArrayDestroy(CUarray array) {
  return CUDA_SUCCESS;
}
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* copy, CUstream stream) {
  if (copy->srcMemoryType != CU_MEMORYTYPE_DEVICE || copy->dstMemoryType != CU_MEMORYTYPE_ARRAY ||
      reinterpret_cast<std::uintptr_t>(copy->dstArray) != 0xA44A || copy->srcHeight != copy->Height)
    return CUDA_ERROR_INVALID_VALUE;
  return note("copy ", copy->Height, " x ", copy->Depth, " rows of ", copy->WidthInBytes, " bytes, ",
              copy->srcPitch, " apart, from ", std::hex, copy->srcDevice);
}

CUresult cuTexObjectCreate(CUtexObject* texture, const CUDA_RESOURCE_DESC* resource,
                           const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  if (resource->flags != 0 || sampling->reserved[11] != 0) return CUDA_ERROR_INVALID_VALUE;
  state.textures.insert(*texture = ++state.textures_made);
  std::ostringstream memory;
  const auto add_texels = [&memory](const auto& kind) {
    memory << std::hex << " at " << kind.devPtr << ", " << kind.numChannels << " of " << kind.format;
  };
  if (const auto& linear = resource->res.linear; resource->resType == CU_RESOURCE_TYPE_LINEAR) {
    memory << linear.sizeInBytes << " bytes";
    add_texels(linear);
  } else if (const auto& rows = resource->res.pitch2D; resource->resType == CU_RESOURCE_TYPE_PITCH2D) {
    memory << rows.width << " x " << rows.height << " by " << rows.pitchInBytes;
    add_texels(rows);
  }
  const CUaddress_mode* modes = sampling->addressMode;
  return note("texture of ", memory.str(), ", modes ", modes[0], modes[1], modes[2], ", filter ",
              sampling->filterMode, ", flags ", sampling->flags);
}
CUresult cuTexObjectDestroy(CUtexObject texture) {
  state.textures.erase(texture);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  const std::lock_guard lock(recording);
  if (config->sharedMemBytes > std::max(48U << 10, state.shared_opt_ins[function]))
    return CUDA_ERROR_INVALID_VALUE;
  tilesmith::test::FakeDriver::Launch& launch = state.launches.emplace_back();
  launch = {reinterpret_cast<const char*>(function),
            config->gridDimX,
            config->blockDimX,
            1,
            config->sharedMemBytes,
            reinterpret_cast<std::uintptr_t>(config->hStream),
            state.contexts.back(),
            {}};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) launch.cluster = attribute.value.clusterDim.x;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      launch.cooperative = attribute.value.cooperative == 1;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      launch.overlap = attribute.value.programmaticStreamSerializationAllowed == 1;
  }
  for (; *arguments != nullptr; ++arguments)
    launch.arguments.push_back(*static_cast<std::uint64_t*>(*arguments));
  return static_cast<CUresult>(state.launch_result);
}
}
// NOLINTEND(misc-unused-parameters)
