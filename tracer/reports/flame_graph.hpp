#pragma once

#include "core/base/json.hpp"
#include "tracer/reports/host_stacks.hpp"

namespace tilesmith::trace {

/// One for each language of each process, as docs/tracing.md gives them. Those that used CUDA come
/// first.
Json flame_graphs(const HostStacks& stacks);

}  // namespace tilesmith::trace
