#pragma once

#include <deque>

#include "layer.hpp"
#include "prefetcher.hpp"

namespace tilesmith_export {

/// The most buffers that one step can read and write, without its weights.
constexpr std::size_t kMostStepTensors = 256;

/// All that this runtime is told of a network. Its tensors are numbered: first the `ports`, then the others.
struct NetworkInfo {
  /// A tensor that the caller passes.
  struct Port {
    std::size_t item_bytes;
    bool is_written;

    auto fields() { return std::tie(item_bytes, is_written); }
  };
  /// A tensor in the weights file.
  struct Stored {
    std::string name, type;
    std::vector<std::int64_t> shape;
    bool is_shape_known;  ///< If not, any shape with as many elements will do.

    auto fields() { return std::tie(name, type, shape, is_shape_known); }
  };
  /// A layer with its own weights.
  struct Step {
    std::size_t layer;
    std::int64_t size;                 ///< The layer's dynamic size for one item.
    std::vector<std::size_t> weights;  ///< For each of the layer's weights, its place in `stored`.
    std::vector<std::size_t> tensors;  ///< For each of the layer's inputs.

    auto fields() { return std::tie(layer, size, weights, tensors); }
  };
  /// The steps that won at one batch size, and where their tensors lie.
  struct Schedule {
    struct Entry {
      std::size_t step;
      bool may_overlap;
      std::size_t prefetched =
          0;  ///< A launch before it asks for the weights of so many entries, from it on.

      auto fields() { return std::tie(step, may_overlap, prefetched); }
    };

    std::int64_t batch = 1;
    std::vector<Entry> entries;
    std::vector<std::size_t> offsets;  ///< Of each tensor in the arena, for one item. They scale with a call.
    std::size_t item_bytes = 0;        ///< Of the whole arena.

    auto fields() { return std::tie(batch, entries, offsets, item_bytes); }
  };

  std::vector<Port> ports;  ///< The inputs, then the state, then the outputs.
  std::vector<Stored> stored;
  std::vector<std::string> unused;  ///< The other tensors that the tuned file had.
  std::vector<LayerInfo> layers;
  std::vector<Step> steps;
  std::vector<Schedule> schedules;
  bool prefetches = false;  ///< Only then does `prefetched` count.
  bool has_state = false;   ///< Steps update ports in place, and a call has exactly one item.

  auto fields() { return std::tie(ports, stored, unused, layers, steps, schedules, prefetches, has_state); }
};

/// The file and the cause behind this thread's latest Status::bad_weights.
const char* last_weights_error();

/// A network's kernels and weights on one GPU. Threads can share it, each with a workspace of its own.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// One of these, once and first. `info` must outlive the network. They may throw a DriverFailure.
  Status set_up(const NetworkInfo& info, const char* weights_path, Stream stream);
  /// `stored` has an address, on the host or the GPU, for each of `info.stored`. The weights are copied.
  Status set_up_with(const NetworkInfo& info, const std::vector<const void*>& stored, Stream stream);

  /// Enough for every batch up to `n`, at any alignment. SIZE_MAX if no memory is that large.
  std::size_t workspace_size(std::int64_t n) const;
  /// Launches nothing unless the whole call is valid. It never allocates or waits.
  Status enqueue(std::int64_t n, const std::uint64_t* ports, Address workspace, Stream stream) const;
  Status run(std::int64_t n, std::initializer_list<std::uint64_t> ports, void* workspace,
             Stream stream) const {
    return enqueue(n, ports.begin(), bits_of(workspace), stream);
  }

  /// For PyTorch, where weights change. It waits for the GPU, and packs them where the old ones were, so
  /// that a graph that has captured the network runs the new ones. It may throw a DriverFailure.
  Status set_weights(const char* weights_path, Stream stream) const;

  // For pipelines.
  CUctx_st* context() const { return context_; }
  bool is_stateless() const;
  /// Whether the call finds a kernel for every step.
  Status validate(std::int64_t n, const std::uint64_t* ports) const;

  // For the tuner, which tries schedules that are not in `info`.
  std::size_t workspace_size(const NetworkInfo::Schedule& schedule, std::int64_t n) const;
  /// Launches the entries from `first` up to `last`, and checks only each by itself.
  Status enqueue(const NetworkInfo::Schedule& schedule, std::size_t first, std::size_t last, std::int64_t n,
                 const std::uint64_t* ports, Address workspace, Stream stream) const;

 private:
  struct Arguments;

  template <class Find>
  Status set_up_steps(const NetworkInfo& info, const Find& find_weights, Stream stream);
  Status prefetch(const NetworkInfo::Schedule::Entry* first, std::int64_t n, Stream stream) const;
  bool has_room(std::int64_t n, const std::uint64_t* ports, Address workspace) const;
  Status validate(const NetworkInfo::Schedule& schedule, std::int64_t n, const std::uint64_t* ports) const;
  Status choose(std::int64_t n, const std::uint64_t* ports, const NetworkInfo::Schedule*& chosen) const;

  const NetworkInfo* info_ = nullptr;
  CUctx_st* context_ = nullptr;
  Prefetcher prefetcher_;
  std::deque<Layer> layers_;     ///< For each step.
  std::int64_t most_items_ = 0;  ///< Up to here, no size or count of bytes overflows.
};

}  // namespace tilesmith_export
