#pragma once

#include <optional>
#include <string>

#include "core/compile/program.hpp"
#include "core/kernel/device_info.hpp"
#include "core/kernel/plan.hpp"

namespace tilesmith {

/// Why `device` cannot launch `plan`, from what is known before compiling.
std::optional<std::string> exceeded_limit(const Plan& plan, const DeviceInfo& device);

/// The same, from the registers and static shared memory that the compiler reported.
std::optional<std::string> exceeded_limit(const Plan& described, const Binary& binary,
                                          const DeviceInfo& device);

/// The most that any timed launch of a plan uses, and the least occupancy that one can reach.
struct Resources {
  int registers = 0;
  std::int64_t spill_bytes = 0;
  std::int64_t shared_bytes = 0;
  double theoretical_occupancy = 1;
};

Resources resources_of(const Plan& plan, const Binary& binary, const DeviceInfo& device);

}  // namespace tilesmith
