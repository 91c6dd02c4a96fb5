#pragma once

#include <mutex>

#include "layer.hpp"
#include "streamer.hpp"

namespace tilesmith_export {

/// A layer in a pipeline. Its other inputs stay on the GPU.
struct StageInfo {
  std::size_t input, output;  ///< Their places among the layer's inputs.
  std::size_t output_bytes;   ///< Of one item.
};

/// What generated code says of a pipeline.
struct PipelineInfo {
  std::size_t x_bytes;
  std::vector<StageInfo> stages;
  Schedule for_pinned, for_pageable;
  const Kernel* gather;  ///< Null unless it shuffles.
};

Status allocate_pinned(void** memory, std::size_t bytes);
void free_pinned(void* memory);

/// Streams items from host memory through a chain of layers, and back. Calls take turns.
class Pipeline {
 public:
  struct StageArguments {
    const Layer* layer;
    std::initializer_list<const void*> resident;  ///< Its inputs that do not stream.
  };

  /// `Handle` is the type, derived from Pipeline, that the public header declares.
  template <class Handle>
  static Status create(Handle** handle, const PipelineInfo& (*info)(),
                       std::initializer_list<StageArguments> stages) {
    return create_handle(handle, [&](Pipeline& made) { return made.set_up(info(), stages); });
  }

  Pipeline() = default;
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  Status run(std::int64_t items, const void* x, void* y, const std::int64_t* order) const;

 private:
  struct Stage : StageInfo {
    const Layer* layer;
    std::vector<std::uint64_t> inputs;
  };
  struct Route;

  Status set_up(const PipelineInfo& info, std::initializer_list<StageArguments> stages);
  std::shared_ptr<Route> make_route(const Schedule& schedule) const;
  Status check_size(std::int64_t items) const;
  std::size_t scratch_bytes(std::int64_t items) const;
  void enqueue(std::int64_t items, Address x, Address y, Address scratch, Stream stream) const;
  Status stream(std::int64_t items, const void* x, void* y, const std::int64_t* order) const;

  const PipelineInfo* info_ = nullptr;
  std::vector<Stage> stages_;
  CUctx_st* context_ = nullptr;
  std::shared_ptr<const Module> gather_;
  std::shared_ptr<Route> for_pinned_, for_pageable_;
  mutable std::mutex mutex_;
};

}  // namespace tilesmith_export
