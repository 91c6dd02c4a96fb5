#pragma once

#include "search/cluster/messages.hpp"
#include "search/cluster/transport.hpp"
#include "search/gpu/environment.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// A GPU or a recording that this process has opened.
struct Member {
  std::unique_ptr<Backend> backend;
  std::optional<int> device;  ///< None for a recording.
};

/// The GPUs that `environment` names. A rank opens one of them, by its `seat`, or of all if none is named.
std::vector<Member> open_gpu_members(Environment environment, const SearchSettings& settings,
                                     const Seat* seat);

/// Leaves `look_ahead` to the caller.
Introduction introduce(const Member& member, const std::vector<const Problem*>& problems,
                       const SearchSettings& settings);

}  // namespace tilesmith
