#pragma once

#include <memory>

#include "bundle.hpp"
#include "owned.hpp"

namespace tilesmith_export {

struct Function {
  CUfunc_st* handle = nullptr;
  int most_threads = 0, most_shared_bytes = 0;
};

class TableWriter;
class Textures;

/// Whether the kernel's cubin is for the current context's GPU.
bool runs_natively(const Kernel& kernel);

/// A kernel's code in the current context.
class Module {
 public:
  /// Null if the kernel does not run on this GPU. Handles that `share` get the same module.
  static std::shared_ptr<const Module> load(const Kernel& kernel, bool share);

  Module(const Kernel& kernel, bool is_native);

  /// False if the driver compiled it from PTX.
  bool is_native() const { return is_native_; }
  /// False for PTX of a GPU before Hopper, which has no wait for the kernel before it.
  bool can_overlap() const { return can_overlap_; }
  const Function* functions() const { return functions_.data(); }
  Address constant(std::size_t place) const { return constants_[place]; }
  /// How many blocks of this launch the GPU can run at once. 0 if the driver does not say.
  std::int64_t resident_blocks(const Function& function, const LaunchConfig& config) const;
  /// Each only if the kernel's plans have any.
  const TableWriter& table_writer() const { return *table_writer_; }
  Textures& textures() const { return *textures_; }

 private:
  bool is_native_, can_overlap_;
  CUctx_st* context_ = nullptr;
  Owned<CUmod_st*> module_;
  std::vector<Function> functions_;
  std::vector<Address> constants_;
  std::shared_ptr<const TableWriter> table_writer_;
  std::shared_ptr<Textures> textures_;
};

}  // namespace tilesmith_export
