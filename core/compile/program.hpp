#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/compile/sources.hpp"

namespace tilesmith {

/// Everything that one compile needs.
struct Program {
  std::shared_ptr<const Sources> sources;
  std::map<std::string, std::string> defines;
  std::vector<std::string> entries;
  std::vector<std::string> flags;
  std::string target;

  /// Covers all of the above, and the compiler.
  std::string key() const;
};
TILESMITH_DECLARE_JSON(Program);

struct KernelInfo {
  std::string symbol;
  int registers = 0;
  std::int64_t spill_bytes = 0;
  std::int64_t static_shared_bytes = 0;
};
TILESMITH_DECLARE_JSON(KernelInfo);

struct Binary {
  std::vector<std::uint8_t> cubin;
  std::map<std::string, KernelInfo> kernels;  ///< By entry.
};
TILESMITH_DECLARE_JSON(Binary);

struct Compiled {
  std::optional<Binary> binary;
  std::string errors;  ///< Why there is no binary.
  bool timed_out = false;
  double seconds = 0;
};
TILESMITH_DECLARE_JSON(Compiled);

}  // namespace tilesmith
