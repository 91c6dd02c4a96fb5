#pragma once

#include "module.hpp"

namespace tilesmith_export {

/// Copies between buffers of any alignment at the speed of memory, for a layer that `realigns`.
class Realigner {
 public:
  /// In the current context. All layers there share the code.
  void load();
  void unload() { module_.reset(); }
  void copy(Address to, Address from, std::uint64_t bytes, Stream stream) const;

 private:
  std::shared_ptr<const Module> module_;
};

}  // namespace tilesmith_export
