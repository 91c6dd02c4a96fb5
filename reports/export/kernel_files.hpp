#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// A kernel's folder: its cubin, any PTX, and the source that they were compiled from.
FileMap kernel_files(const Kernel& kernel);

/// The array that cmake/embed.cmake makes of the kernel's "cubin" or "ptx".
std::string image_symbol(const Kernel& kernel, const char* extension);

}  // namespace tilesmith::exports
