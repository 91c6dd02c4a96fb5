#pragma once

#include "core/compile/program.hpp"
#include "core/kernel/plan.hpp"

namespace tilesmith {

/// With what the kernels' code shows that they need, and the description need not say: a cooperative launch,
/// room for launches from the device, and a buffer as a texture.
Plan fitted(Plan plan, const Binary& binary);

/// Why the plan's arguments do not fit the parameters of its kernels, if so. A kernel whose parameters were
/// not recorded fits anything.
std::optional<std::string> misfit_argument(const Plan& described, const Binary& binary);

/// A kernel that overlaps and does not wait is right when it is checked alone, and wrong behind another.
std::optional<std::string> missing_wait(const Plan& plan, const Binary& binary);

/// What the plan's kernels need and no launch gives them, if anything: a symbol from another file, or the
/// contents of a variable. A reference that reads the same zeros as the kernel would agree with it.
std::optional<std::string> unmet_need(const Plan& plan, const Binary& binary);

}  // namespace tilesmith
