#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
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

/// One configured way to solve a problem with a vendor library.
class Baseline {
 public:
  virtual ~Baseline() = default;
  virtual std::string label() const = 0;
  virtual std::size_t workspace_bytes() const = 0;
  virtual void run(void* const* buffers, void* workspace, void* stream) = 0;
};

/// A vendor library as one plugin uses it: the C++ form of the baseline functions in tilesmith_plugin.h.
struct Vendor {
  const char* name;
  std::string (*version)();
  std::vector<std::uint32_t> (*options)(const Json& problem);
  std::unique_ptr<Baseline> (*create)(const Json& problem, std::span<const std::uint32_t> choices);
};

}  // namespace tilesmith::plugin
