#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// The `__init__.py` of the PyTorch package: a module class for each network and layer.
std::string write_python_module(const Bundle& bundle);

}  // namespace tilesmith::exports
