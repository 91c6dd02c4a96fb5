#pragma once

#include "plugins/pointwise/problem.hpp"

namespace tilesmith::plugin::pointwise {

/// The random values that a layer is verified on, and the error that a right kernel can show on them.
struct Checking {
  std::vector<formula::Bounds> ranges;  ///< For each input.
  Tolerance tolerance;
};

/// Looks for ranges on which the expression is finite. Throws a BadProblem if it finds none.
Checking choose_checking(const Problem& p);

Reference reference_of(const Problem& p);

/// The macro INPUTS of reference.cu.
std::string reference_inputs(const Layout& layout);

}  // namespace tilesmith::plugin::pointwise
