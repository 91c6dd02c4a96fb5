#pragma once

// The inputs on which attention is verified, and the error that a right kernel can show on them.

#include "plugins/attention/problem.hpp"

namespace tilesmith::plugin::attention {

/// Of the random values of the bias.
inline constexpr double bias_magnitude = 2;

/// Of the random values of q, k and v. A few keys then decide each output, so a wrong one shows.
double input_magnitude(const Problem& p);

/// For q, k and v within `magnitude` of zero.
Tolerance tolerance_within(const Problem& p, double magnitude);

/// Inputs for the faults that random ones can hide.
std::vector<ExactInputs> designed_inputs(const Problem& p);

Reference reference_of(const Problem& p);

}  // namespace tilesmith::plugin::attention
