#pragma once

#include "owned.hpp"

namespace tilesmith_export {

/// Fills tables of pointers with a kernel. A copy from the host would not do: a graph that captured it would
/// read the host's memory only when it is launched.
class TableWriter {
 public:
  static constexpr std::size_t kMostBuffers = 64;  ///< For one launch.

  /// Entry `i` of the table gets `buffers[i / rows] + i % rows * stride`.
  struct Job {
    Address table;
    std::uint64_t entries, rows, stride;
    Address buffers[kMostBuffers];
  };

  /// In the current context.
  TableWriter();

  void write(Job job, Stream stream) const;

 private:
  Owned<CUmod_st*> module_;
  CUfunc_st* function_ = nullptr;
};

}  // namespace tilesmith_export
