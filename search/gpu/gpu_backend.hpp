#pragma once

#include "search/gpu/environment.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Opens each of `environment.devices`, with one compile pool for all. If the first `reads_counters`, a
/// metric that `settings` need and that cannot be measured there is an InputError.
std::vector<std::unique_ptr<Backend>> make_gpu_backends(const Environment& environment,
                                                        const SearchSettings& settings, bool reads_counters);

}  // namespace tilesmith
