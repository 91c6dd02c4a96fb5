#include "core/kernel/limits.hpp"

#include <cuda_occupancy.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/kernel/argument_fit.hpp"
#include "core/kernel/texture.hpp"

namespace tilesmith {
namespace {

/// Why TMA cannot use this map of a buffer of `type`, if it cannot.
std::optional<std::string> tensor_map_obstacle(const TensorMap& map, DataType type) {
  const std::int64_t box_row = map.box.back() * size_of(type);
  if (map.swizzle != 0 && map.swizzle != 32 && map.swizzle != 64 && map.swizzle != 128)
    return fmt::format("its swizzle is {}, and not 0, 32, 64 or 128", map.swizzle);
  std::int64_t stride = size_of(type);
  for (std::size_t axis = map.shape.size(); axis-- > 0; stride *= map.shape[axis]) {
    if (map.box[axis] < 1 || map.box[axis] > 256)
      return fmt::format("a side of its box is {}, outside 1 to 256", map.box[axis]);
    if (!map.steps.empty() &&
        (map.steps[axis] < 1 || map.steps[axis] > (axis + 1 < map.shape.size() ? 8 : 1)))
      return fmt::format("a step is {}, outside 1 to 8, or not 1 on the last axis", map.steps[axis]);
    if (map.shape[axis] < 1 || map.shape[axis] > INT32_MAX)
      return fmt::format("a side of {} is outside 1 to 2**31 - 1", map.shape[axis]);
    if (axis + 1 < map.shape.size() && (stride % 16 != 0 || stride >= std::int64_t{1} << 40))
      return fmt::format("a stride of {} bytes is no multiple of 16 below 2**40", stride);
  }
  if (box_row % 16 != 0 || (map.swizzle != 0 && box_row > map.swizzle))
    return fmt::format("a row of its box has {} bytes, which is no multiple of 16 within the swizzle",
                       box_row);
  return std::nullopt;
}

constexpr int kWarpSize = 32;
constexpr int kMaxBlockThreads = 1024;
constexpr int kRegistersPerSm = 65536;
constexpr Extent kMaxBlock{1024, 1024, 64};
constexpr Extent kMaxGrid{2147483647, 65535, 65535};
constexpr Extent kMaxCluster{8, 8, 8};

std::optional<std::string> out_of_range(const char* what, const Extent& extent, const Extent& limit) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (extent[axis] < 1 || extent[axis] > limit[axis]) {
      return fmt::format("{}.{} is {}, outside 1 to {}", what, "xyz"[axis], extent[axis], limit[axis]);
    }
  }
  return std::nullopt;
}

std::optional<std::string> too_much_shared(std::int64_t bytes, const DeviceInfo& device) {
  if (bytes >= 0 && bytes <= device.shared_per_block) return std::nullopt;
  return fmt::format("needs {} bytes of shared memory, and a block can have {}", bytes,
                     device.shared_per_block);
}

std::optional<std::string> bad_cluster(const Launch& launch, const DeviceInfo& device) {
  if (auto reason = out_of_range("cluster", launch.cluster, kMaxCluster)) return reason;
  if (volume(launch.cluster) == 1) return std::nullopt;
  if (device.arch < 90) return "clusters need compute capability 9.0";
  if (volume(launch.cluster) > kMaxCluster[0]) return "a cluster can have 8 blocks";
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] % launch.cluster[axis] != 0) return "the grid is not a multiple of the cluster";
  }
  return std::nullopt;
}

std::optional<std::string> bad_tensor_map(const Launch& launch, const DeviceInfo& device) {
  for (const LaunchArgument& arg : launch.args) {
    if (!arg.map) continue;
    if (device.arch < 90) return "tensor maps need compute capability 9.0";
    if (const auto obstacle = tensor_map_obstacle(*arg.map, arg.type))
      return fmt::format("the tensor map of '{}': {}", arg.name, *obstacle);
  }
  return std::nullopt;
}

std::optional<std::string> bad_texture(const std::vector<LaunchArgument>& args, const Plan& plan) {
  for (const LaunchArgument& arg : args) {
    if (auto reason = bad_texture(arg.fields, plan)) return reason;
    if (!arg.via || !arg.via->texture) continue;
    if (auto reason = oversized(*arg.via->texture, *plan.find_buffer(arg.via->buffers.front())))
      return reason;
  }
  return std::nullopt;
}

/// Nothing if the toolkit's calculator does not know this architecture.
std::optional<int> blocks_per_sm(const Launch& launch, const KernelInfo& kernel, const DeviceInfo& device) {
  cudaOccDeviceProp properties;
  properties.computeMajor = device.arch / 10;
  properties.computeMinor = device.arch % 10;
  properties.maxThreadsPerBlock = kMaxBlockThreads;
  properties.maxThreadsPerMultiprocessor = device.threads_per_sm;
  properties.regsPerBlock = properties.regsPerMultiprocessor = kRegistersPerSm;
  properties.warpSize = kWarpSize;
  properties.sharedMemPerBlock = std::size_t{48} << 10;
  properties.sharedMemPerMultiprocessor = device.shared_per_sm;
  properties.numSms = device.sms;
  properties.sharedMemPerBlockOptin = device.shared_per_block;
  properties.reservedSharedMemPerBlock = device.shared_per_sm - device.shared_per_block;

  cudaOccFuncAttributes attributes;
  attributes.maxThreadsPerBlock = kMaxBlockThreads;
  attributes.numRegs = kernel.registers;
  attributes.sharedSizeBytes = kernel.static_shared_bytes;
  attributes.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  attributes.maxDynamicSharedSizeBytes = launch.shared_memory;

  const cudaOccDeviceState state;
  cudaOccResult result{};
  const auto threads = static_cast<int>(volume(launch.block));
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes, &state, threads,
                                              launch.shared_memory) != CUDA_OCC_SUCCESS) {
    return std::nullopt;
  }
  return result.activeBlocksPerMultiprocessor;
}

/// The driver has the last word, as clusters and other processes may leave less room.
std::optional<std::string> not_resident(const Launch& launch, std::int64_t room) {
  const std::int64_t blocks =
      (launch.cap_grid ? launch.cluster[0] : launch.grid[0]) * launch.grid[1] * launch.grid[2];
  if ((!launch.cooperative && !launch.cap_grid) || blocks <= room) return std::nullopt;
  return fmt::format("all {} blocks of {} must run at once, and the GPU has room for {}{}", blocks,
                     launch.entry, room,
                     launch.cap_grid ? "" : "; if it loops over the grid, set cap_grid = true");
}

}  // namespace

std::optional<std::string> exceeded_limit(const Plan& plan, const DeviceInfo& device) {
  for (const Launch* launch : plan.all_launches()) {
    if (auto reason = out_of_range("block", launch->block, kMaxBlock)) return reason;
    if (volume(launch->block) > kMaxBlockThreads) {
      return fmt::format("{} threads in a block, and the limit is {}", volume(launch->block),
                         kMaxBlockThreads);
    }
    if (auto reason = out_of_range("grid", launch->grid, kMaxGrid)) return reason;
    if (auto reason = bad_cluster(*launch, device)) return reason;
    if (auto reason = bad_tensor_map(*launch, device)) return reason;
    if (launch->overlap && device.arch < 90) return "`overlap` needs compute capability 9.0";
    if (auto reason = too_much_shared(launch->shared_memory, device)) return reason;
  }
  return std::nullopt;
}

std::optional<std::string> exceeded_limit(const Plan& described, const Binary& binary,
                                          const DeviceInfo& device) {
  const Plan plan = fitted(described, binary);
  for (const Launch* launch : plan.all_launches()) {
    const KernelInfo& kernel = binary.kernels.at(launch->entry);
    if (auto reason = too_much_shared(launch->shared_memory + kernel.static_shared_bytes, device))
      return reason;
    if (auto reason = bad_texture(launch->args, plan)) return reason;
    const std::optional<int> blocks = blocks_per_sm(*launch, kernel, device);
    if (blocks == 0) {
      return fmt::format("{} threads of {} registers do not fit an SM", volume(launch->block),
                         kernel.registers);
    }
    if (auto reason = blocks ? not_resident(*launch, std::int64_t{*blocks} * device.sms) : std::nullopt)
      return reason;
  }
  return std::nullopt;
}

Resources resources_of(const Plan& plan, const Binary& binary, const DeviceInfo& device) {
  Resources most;
  for (const Launch& launch : plan.launches) {
    const KernelInfo& kernel = binary.kernels.at(launch.entry);
    most.registers = std::max(most.registers, kernel.registers);
    most.spill_bytes = std::max(most.spill_bytes, kernel.spill_bytes);
    most.shared_bytes = std::max(most.shared_bytes, launch.shared_memory + kernel.static_shared_bytes);
    const std::int64_t warps = (volume(launch.block) + kWarpSize - 1) / kWarpSize;
    const std::int64_t threads = blocks_per_sm(launch, kernel, device).value_or(1) * warps * kWarpSize;
    most.theoretical_occupancy =
        std::min(most.theoretical_occupancy, static_cast<double>(threads) / device.threads_per_sm);
  }
  return most;
}

}  // namespace tilesmith
