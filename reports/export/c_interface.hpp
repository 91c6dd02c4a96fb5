#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// The public header, the library's own functions, and the source of each layer, by their paths in the
/// export.
FileMap write_c_interface(const Bundle& bundle);

/// One line on where the kernels come from, and how far they were verified.
std::string provenance(const Bundle& bundle);

}  // namespace tilesmith::exports
