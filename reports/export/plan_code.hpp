#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// Writes the plan of a candidate of `family`, which refuses any call that `placing` was not shown to serve.
PlanCode write_plan(const Layer& layer, const Description& family, const Placing& placing);

}  // namespace tilesmith::exports
