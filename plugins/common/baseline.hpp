#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilesmith::plugin {

using Json = nlohmann::ordered_json;

/// A vendor library is missing, or cannot do what was asked.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Calls of a vendor library that are set up, and ready to be queued on a stream.
template <class Buffers>
struct Stage {
  std::string label;
  std::size_t workspace_bytes = 0;
  std::function<void(Buffers buffers, void* workspace, void* stream)> run;
};

/// One configured way to solve a whole problem.
using Baseline = Stage<void* const*>;

/// A vendor library as one plugin uses it: the C++ form of the baseline functions in tilesmith_plugin.h.
struct Vendor {
  const char* name;
  std::string (*version)();
  std::vector<std::uint32_t> (*options)(const Json& problem);
  /// `choices` picks one of the `options` of each stage.
  Baseline (*create)(const Json& problem, std::span<const std::uint32_t> choices);
  /// The options of the first stage that are not worth trying.
  std::vector<std::uint32_t> (*unlikely)(const Json& problem) = nullptr;
};

}  // namespace tilesmith::plugin
