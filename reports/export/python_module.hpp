#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// A class for each network, layer and pipeline, and `by_name`. The text uses `ctypes`, `torch`, `_binding`
/// and `_library`.
std::string write_python_classes(const Bundle& bundle);

/// The `__init__.py` of an export's PyTorch package.
std::string write_python_module(const Bundle& bundle);

}  // namespace tilesmith::exports
