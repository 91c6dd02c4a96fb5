#pragma once

#include "search/gpu/environment.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Opens the GPU. A metric that `settings` need and that cannot be measured there is an InputError.
std::unique_ptr<Backend> make_gpu_backend(const Environment& environment, const SearchSettings& settings);

}  // namespace tilesmith
