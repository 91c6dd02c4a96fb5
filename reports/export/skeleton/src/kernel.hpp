#pragma once

#include <memory>
#include <vector>

#include "call.hpp"

namespace tilesmith_export {

/// A `__constant__` variable, and the weights that it takes.
struct Constant {
  const char* symbol;
  int weights;
};

/// One verified candidate, as generated code describes it.
struct Kernel {
  int arch;  ///< The compute capability of `cubin`, times ten.
  const unsigned char* cubin;
  int ptx_arch;              ///< The least that `ptx` runs on.
  const unsigned char* ptx;  ///< For other GPUs, or null.
  std::vector<const char*> functions;
  std::vector<Constant> constants;
  std::vector<std::int64_t> tuned_sizes;  ///< Where it won. None for the portable kernel.
  std::size_t packed_bytes;
  void (*prepare)(Call& call);
  void (*run)(Call& call, Number n);
};

/// A kernel's code in the current context.
class Module {
 public:
  /// Null if the kernel does not run on this GPU. Handles that `share` get the same module.
  static std::shared_ptr<const Module> load(const Kernel& kernel, bool share);

  Module(const Kernel& kernel, bool is_native);

  /// False if the driver compiled it from PTX.
  bool is_native() const { return is_native_; }
  const Function* functions() const { return functions_.data(); }
  Address address_of(const char* symbol) const;

 private:
  struct Unload {
    void operator()(CUmod_st* module) const { driver()->unload_module(module); }
  };

  bool is_native_;
  std::unique_ptr<CUmod_st, Unload> module_;
  std::vector<Function> functions_;
};

}  // namespace tilesmith_export
