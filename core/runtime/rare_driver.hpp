#pragma once

#include <dlfcn.h>

#include "driver.hpp"

// The part of the CUDA driver API that few kernels need: textures, occupancy and limits.

struct CUarray_st;

namespace tilesmith_export {

constexpr int kDeviceSms = 16, kLaunchCooperative = 2, kLimitDeviceLaunches = 4, kMemoryInArray = 3;
constexpr int kResourceArray = 0, kResourceLinear = 2, kResourcePitched = 3;
constexpr unsigned kTextureOfIntegers = 1, kTextureNormalized = 2, kArrayLayered = 1, kArrayGather = 8;

struct TextureResource {
  int kind;
  std::uint64_t memory;  ///< An address, or an array. An array needs none of the rest.
  unsigned format, channels;
  std::size_t width, height, pitch;  ///< Linear memory has only a width, in bytes.
  int unused[23];
};

struct TextureSampling {
  unsigned address_modes[3], filter, flags;
  int unused[21];
};

struct ArrayShape {
  std::size_t width, height, depth;
  unsigned format, channels, flags;
};

struct BoxCopy {
  struct End {
    std::size_t origin[4];
    int memory_type;
    void* host;
    Address address;
    CUarray_st* array;
    void* unused;
    std::size_t pitch, height;
  };

  End from, to;
  std::size_t row_bytes, height, depth;
};

struct RareDriver {
  static Driver::Symbol find(const char* name) { return {dlsym(driver()->library, name)}; }

  Result (*get_limit)(std::size_t* value, int limit) = find("cuCtxGetLimit");
  Result (*set_limit)(int limit, std::size_t value) = find("cuCtxSetLimit");
  Result (*count_blocks_per_sm)(int* blocks, CUfunc_st* function, int threads, std::size_t shared_bytes) =
      find("cuOccupancyMaxActiveBlocksPerMultiprocessor");
  Result (*count_clusters)(int* clusters, CUfunc_st* function,
                           const LaunchConfig* config) = find("cuOccupancyMaxActiveClusters");
  Result (*swap_capture_mode)(int* mode) = find("cuThreadExchangeStreamCaptureMode");
  Result (*query_event)(CUevent_st* event) = find("cuEventQuery");
  Result (*query_stream)(Stream stream) = find("cuStreamQuery");
  Result (*synchronize_event)(CUevent_st* event) = find("cuEventSynchronize");
  Result (*create_array)(CUarray_st** array, const ArrayShape* shape) = find("cuArray3DCreate_v2");
  Result (*destroy_array)(CUarray_st* array) = find("cuArrayDestroy");
  Result (*copy_box)(const BoxCopy* copy, Stream stream) = find("cuMemcpy3DAsync_v2");
  Result (*create_texture)(std::uint64_t* texture, const TextureResource* resource,
                           const TextureSampling* sampling, const void* view) = find("cuTexObjectCreate");
  Result (*destroy_texture)(std::uint64_t texture) = find("cuTexObjectDestroy");
};

/// Only once `driver()` has given one.
inline const RareDriver& rare_driver() {
  static const RareDriver loaded;
  return loaded;
}

}  // namespace tilesmith_export
