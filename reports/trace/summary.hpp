#pragma once

#include "core/support/json.hpp"
#include "core/trace/trace.hpp"

namespace tilesmith::trace {

/// As docs/tracing.md gives it. The text, the CSV and the page are all drawn from this.
Json summarize(const Trace& trace);

}  // namespace tilesmith::trace
