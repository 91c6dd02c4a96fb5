#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// The arguments of a layer's first family, which all of its families share.
Layer signature_of(const Description& family);

Network signature_of(const NetworkProblem& problem);

/// Equal for problems that one function can serve.
std::string outline_of(const Signature& signature);

}  // namespace tilesmith::exports
