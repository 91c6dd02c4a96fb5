#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/compile/program.hpp"

// How a compile finds out the types of a kernel's parameters.

namespace tilesmith {

/// The text of signature_probe.cuh, which must come ahead of the source.
const std::string& signature_probe();

/// A name expression whose lowered name spells out the parameters of `entry`.
std::string signature_expression(const std::string& entry);

std::vector<KernelParameter> parse_signature(std::string_view lowered_name);

}  // namespace tilesmith
