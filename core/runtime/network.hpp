#pragma once

#include <deque>
#include <optional>

#include "layer.hpp"
#include "prefetcher.hpp"

namespace tilesmith_export {

/// The most buffers that one step can read and write, without its weights.
constexpr std::size_t kMostStepTensors = 256;

/// All that this runtime is told of a network. Its tensors are numbered: first the `ports`, then the others.
struct NetworkInfo {
  /// A tensor that the caller passes.
  struct Port {
    std::size_t bytes;  ///< For one item, or for one of its tokens.
    bool is_written, is_per_token;

    std::size_t bytes_at(Size call) const { return bytes * call.n * (is_per_token ? call.length : 1); }
    auto fields() { return std::tie(bytes, is_written, is_per_token); }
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
    std::int64_t size;  ///< The layer's dynamic size for one item, or for one of its tokens.
    bool is_per_token;
    std::vector<std::size_t> weights;  ///< For each of the layer's weights, its place in `stored`.
    std::vector<std::size_t> tensors;  ///< For each of the layer's inputs.

    auto fields() { return std::tie(layer, size, is_per_token, weights, tensors); }
  };
  /// The steps that won at one batch size and length, and where their tensors lie.
  struct Schedule {
    struct Entry {
      std::size_t step;
      bool may_overlap;
      std::size_t prefetched =
          0;  ///< A launch before it asks for the weights of so many entries, from it on.

      auto fields() { return std::tie(step, may_overlap, prefetched); }
    };

    /// So many bytes for each item of a call, and so many for each token.
    struct Bytes {
      std::size_t per_item = 0, per_token = 0;

      std::size_t at(Size call) const { return (per_item + per_token * call.length) * call.n; }
    };

    Size size;
    std::vector<Entry> entries;
    std::vector<Bytes> offsets;  ///< Of each tensor in the arena.
    Bytes arena;

    auto fields() { return std::tie(size, entries, offsets, arena); }
  };

  std::vector<Port> ports;  ///< The inputs, then the state or the cache, then the outputs.
  std::vector<Stored> stored;
  std::vector<std::string> unused;  ///< The other tensors that the tuned file had.
  std::vector<LayerInfo> layers;
  std::vector<Step> steps;
  std::vector<Schedule> schedules;
  std::vector<Schedule> unfused;  ///< If there is one, a GPU of another kind runs it instead.
  bool prefetches = false;        ///< Only then does `prefetched` count.
  bool has_state = false;         ///< Steps update ports in place, and a call has exactly one item.
  std::int64_t max_length = 1;

  /// What a step's layer runs at in this call.
  Size size_of(std::size_t place, Size call) const {
    const Step& step = steps[place];
    return {step.size * call.n * (step.is_per_token ? call.length : 1),
            layers[step.layer].max_length > 1 ? call.length : 1};
  }
  auto fields() {
    return std::tie(ports, stored, unused, layers, steps, schedules, unfused, prefetches, has_state,
                    max_length);
  }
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

  /// Enough for every batch and length up to these, at any alignment. SIZE_MAX if no memory is that large.
  std::size_t workspace_size(Size size) const;
  /// Launches nothing unless the whole call is valid. It never allocates or waits.
  Status enqueue(Size size, const std::uint64_t* ports, Address workspace, Stream stream) const;
  Status run(Size size, std::initializer_list<std::uint64_t> ports, void* workspace, Stream stream) const {
    return enqueue(size, ports.begin(), bits_of(workspace), stream);
  }

  /// For PyTorch, where weights change. It waits for the GPU, and packs them where the old ones were, so
  /// that a graph that has captured the network runs the new ones. It may throw a DriverFailure.
  Status set_weights(const char* weights_path, Stream stream) const;

  // For pipelines.
  CUctx_st* context() const { return context_; }
  bool is_stateless() const;
  /// Whether the call finds a kernel for every step.
  Status validate(Size size, const std::uint64_t* ports) const;

  // For the tuner, which tries schedules that are not in `info`.
  std::size_t workspace_size(const NetworkInfo::Schedule& schedule, Size size) const;
  /// Launches the entries from `first` up to `last`, and checks only each by itself.
  Status enqueue(const NetworkInfo::Schedule& schedule, std::size_t first, std::size_t last, Size size,
                 const std::uint64_t* ports, Address workspace, Stream stream) const;

 private:
  struct Arguments;

  template <class Find>
  Status set_up_steps(const NetworkInfo& info, const Find& find_weights, Stream stream);
  Status prefetch(const NetworkInfo::Schedule::Entry* first, Size size, Stream stream) const;
  bool has_room(Size size, const std::uint64_t* ports, Address workspace) const;
  Status validate(const NetworkInfo::Schedule& schedule, Size size, const std::uint64_t* ports) const;
  Status choose(Size size, const std::uint64_t* ports, const NetworkInfo::Schedule*& chosen) const;

  const NetworkInfo* info_ = nullptr;
  const std::vector<NetworkInfo::Schedule>* schedules_ = nullptr;  ///< Those for this GPU.
  CUctx_st* context_ = nullptr;
  Prefetcher prefetcher_;
  std::deque<std::optional<Layer>> layers_;  ///< For each step, unless only another GPU would run it.
  std::int64_t most_items_ = 0;              ///< Up to here, no size or count of bytes overflows.
};

}  // namespace tilesmith_export
