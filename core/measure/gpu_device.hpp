#pragma once

#include <memory>

#include "core/measure/device.hpp"

namespace tilesmith {

/// The Device that drives a real GPU. It opens a CUDA context, so it belongs in a worker process.
/// Under compute-sanitizer pass no `guard_bytes`: to that tool, a guard band is part of its buffer.
std::unique_ptr<Device> make_gpu_device(std::int64_t guard_bytes = std::int64_t{1} << 20);

}  // namespace tilesmith
