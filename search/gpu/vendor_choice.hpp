#pragma once

#include "core/measure/device.hpp"

namespace tilesmith {

/// The fastest algorithms of a baseline for the loaded workload, found one stage after another.
/// Throws a CandidateFault with the reason if none works.
VendorCall choose_vendor_algorithms(Device& device, VendorCall call);

}  // namespace tilesmith
