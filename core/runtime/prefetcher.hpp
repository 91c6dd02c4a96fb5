#pragma once

#include <vector>

#include "overlap.hpp"
#include "owned.hpp"

namespace tilesmith_export {

/// Brings the weights of later steps into L2, with a small launch between two kernels that overlap. A kernel
/// that knew of its successors could do without the launch, but this serves every kernel, users' too.
class Prefetcher {
 public:
  /// What one launch asks for. It leaves out what it has no room for.
  class Job {
   public:
    void add(const std::vector<Extent>& extents);

   private:
    friend Prefetcher;
    static constexpr std::size_t kMostExtents = 32;

    Extent extents_[kMostExtents] = {};
    std::size_t count_ = 0;
  };

  /// In the current context. On a GPU before Hopper, its `launch` then does nothing.
  void load();
  void launch(Job& job, Stream stream) const;

 private:
  Owned<CUmod_st*> module_;
  CUfunc_st* function_ = nullptr;
};

}  // namespace tilesmith_export
