#pragma once

#include <mutex>

#include "layer.hpp"
#include "streamer.hpp"

namespace tilesmith_export {

/// A layer or a network in a pipeline. Its other inputs stay on the GPU.
struct StageInfo {
  std::size_t input, output;  ///< Their places among the layer's inputs.
  std::size_t output_bytes;   ///< Of one item.
};

struct PipelineInfo {
  std::size_t x_bytes = 0;  ///< Of one item.
  std::vector<StageInfo> stages;
  Schedule for_pinned{}, for_pageable{};
  Kernel gather;  ///< It has no code unless the pipeline shuffles.

  auto fields() { return std::tie(x_bytes, stages, for_pinned, for_pageable, gather); }
};

Status allocate_pinned(void** memory, std::size_t bytes);
void free_pinned(void* memory);

/// Layers or networks, of which each reads what the one before it writes.
class Chain {
 public:
  struct Link {
    /// `part` is a Layer or a Network. The type is erased, so that an export needs the code of those it has.
    template <class Part>
    Link(const Part* part, std::vector<const void*> others)
        : context(part != nullptr ? part->context() : nullptr),
          is_stateless(part == nullptr || part->is_stateless()),
          validate([part](auto... arguments) { return part->validate(arguments...); }),
          workspace_size([part](std::int64_t items) { return part->workspace_size(items); }),
          enqueue([part](auto... arguments) { return part->enqueue(arguments...); }),
          resident(std::move(others)) {
      // The buffers that stream are the pipeline's own, so only a resident one can need room for a copy.
      if constexpr (std::is_same_v<Part, Layer>) {
        const auto is_aligned = [](const void* input) { return bits_of(input) % kPacketAlignment == 0; };
        if (!std::all_of(resident.begin(), resident.end(), is_aligned)) return;
        workspace_size = [part](std::int64_t items) { return part->workspace_size_aligned(items); };
        enqueue = [part](std::int64_t items, const std::uint64_t* inputs, Address workspace, Stream stream) {
          return part->enqueue(items, inputs, workspace, stream, /*may_overlap=*/true, /*may_alias=*/false,
                               /*may_copy=*/false);
        };
      }
    }

    CUctx_st* context;  ///< Null if `part` was.
    bool is_stateless;
    std::function<Status(std::int64_t, const std::uint64_t*)> validate;
    std::function<std::size_t(std::int64_t)> workspace_size;
    std::function<Status(std::int64_t, const std::uint64_t*, Address, Stream)> enqueue;
    std::vector<const void*> resident;  ///< Its inputs that do not stream.
  };

  Chain() = default;
  Chain(const std::vector<StageInfo>& stages, const std::vector<Link>& links);

  Status check_size(std::int64_t items) const;
  /// For the layers' workspaces and the values between them, at any size up to `items`.
  std::size_t scratch_bytes(std::int64_t items) const;
  /// For a size that was checked. Failures throw a DriverFailure.
  void enqueue(std::int64_t items, Address x, Address y, Address scratch, Stream stream) const;

 private:
  struct Stage : StageInfo {
    Link link;
    std::vector<std::uint64_t> inputs;
  };

  std::vector<Stage> stages_;
};

/// Streams items from host memory through a chain of layers, and back. Calls take turns.
class Pipeline {
 public:
  Pipeline() = default;
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// Once, and first. `info` and the layers must outlive the pipeline. It may throw a DriverFailure.
  Status set_up(const PipelineInfo& info, const std::vector<Chain::Link>& links);
  Status run(std::int64_t items, const void* x, void* y, const std::int64_t* order) const;

 private:
  struct Route;

  std::shared_ptr<Route> make_route(const Schedule& schedule) const;

  const PipelineInfo* info_ = nullptr;
  Chain chain_;
  CUctx_st* context_ = nullptr;
  std::shared_ptr<const Module> gather_;
  std::shared_ptr<Route> for_pinned_, for_pageable_;
  mutable std::mutex mutex_;
};

}  // namespace tilesmith_export
