#pragma once

#include "core/measure/device.hpp"

namespace tilesmith {

/// A library keeps its plans until the process ends, so a worker is replaced after this many problems.
inline constexpr int kMostVendorProblems = 64;

/// The fastest algorithms of a baseline for the loaded workload, found one stage after another.
/// Throws a CandidateFault with the reason if none works.
VendorCall choose_vendor_algorithms(Device& device, VendorCall call);

}  // namespace tilesmith
