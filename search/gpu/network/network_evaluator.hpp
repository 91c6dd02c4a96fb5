#pragma once

#include "search/gpu/network/references.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// A network's only trial runs it unfused, on the winners that `store` has for its layers. Its finals are the
/// race in place. `identity` is the backend's.
std::unique_ptr<Evaluator> make_network_evaluator(Rig& rig, const Problem& problem,
                                                  const NetworkReferences& references, const Store& store,
                                                  const SearchSettings& settings,
                                                  const std::string& identity);

}  // namespace tilesmith
