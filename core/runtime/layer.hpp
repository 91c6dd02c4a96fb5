#pragma once

#include <atomic>
#include <initializer_list>

#include "call.hpp"
#include "overlap.hpp"
#include "realigner.hpp"
#include "staircase.hpp"
#include "status.hpp"
#include "turns.hpp"

namespace tilesmith_export {

// The public headers have the same list.
enum class Match { none, exact, near, fallback };

/// Whether a call may give this scalar these bits.
bool accepts(const Operand& scalar, std::uint64_t bits);

/// A layer's kernels and weights on one GPU. Threads can share it.
class Layer {
 public:
  Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  ~Layer();

  /// Once, and first. `info` must outlive the layer. It may throw a DriverFailure.
  Status set_up(const LayerInfo& info, const std::vector<const void*>& weights, Stream stream);

  /// Enough for every size up to this one, at any length and alignment.
  std::size_t workspace_size(Size size) const;
  /// The same for buffers that are aligned to kPacketAlignment.
  std::size_t workspace_size_aligned(Size size) const;
  Match match(Size size, std::size_t alignment) const;
  /// Unless it `may_overlap`, its first launch waits for the kernel before it in the usual way. A caller that
  /// has verified a call with buffers that share memory says that they `may_alias`. Without a workspace, or
  /// unless it `may_copy`, misaligned buffers are left where they are.
  Status enqueue(Size size, const std::uint64_t* inputs, Address workspace, Stream stream,
                 bool may_overlap = true, bool may_alias = false, bool may_copy = true) const;
  Status run(Size size, std::initializer_list<std::uint64_t> inputs, void* workspace, Stream stream) const {
    return enqueue(size, inputs.begin(), bits_of(workspace), stream);
  }

  // For PyTorch, where weights can change unseen.
  /// Takes new weights, without waiting for `stream`.
  Status set_weights(const std::vector<const void*>& weights, Stream stream) const;
  /// Like `run`, but on the weights as they are when the GPU gets to the call. It packs them for this one
  /// kernel, so `run` needs `set_weights` afterwards.
  Status enqueue_with(const void* const* weights, Size size, const std::uint64_t* inputs, Address workspace,
                      Stream stream) const;
  Status run_with(std::initializer_list<const void*> weights, Size size,
                  std::initializer_list<std::uint64_t> inputs, void* workspace, Stream stream) const {
    return enqueue_with(weights.begin(), size, inputs.begin(), bits_of(workspace), stream);
  }

  // For pipelines and networks.
  CUctx_st* context() const { return context_; }
  bool is_stateless() const { return info_->is_stateless; }
  Status validate(Size size, const std::uint64_t* inputs) const;
  /// The weights that a call with aligned buffers reads, packed or not.
  const std::vector<Extent>& weights_read(Size size) const;

 private:
  struct Loaded {
    const Kernel* kernel;
    std::shared_ptr<const Module> module;
    mutable Call prepare;  ///< Under `preparing_`.
    Address packed = 0;
    std::vector<Extent> weights_read{};
  };

  /// All that follows from the size and the alignment of a recent call.
  struct alignas(64) Recent {
    std::atomic<bool> is_taken{false};
    Size size = 0;
    std::int64_t alignment = 0;
    bool copies = false;  ///< The kernel works on copies of the misaligned buffers.
    Match match = Match::none;
    const Loaded* loaded = nullptr;  ///< The kernel that serves it, if any,
    Call* call = nullptr;            ///< and its entry in `calls`.
    std::vector<Call> calls;
    std::vector<Number> terms;             ///< Of the layer's own formulas.
    std::vector<std::uint64_t> realigned;  ///< Room for the inputs of a call that copies some.
  };
  struct Release {
    void operator()(Recent* recent) const { recent->is_taken.store(false, std::memory_order_release); }
  };
  using Taken = std::unique_ptr<Recent, Release>;

  /// A prime, so that neither neighbouring sizes nor powers of two displace each other.
  static constexpr std::size_t kRecentCalls = 19;

  void allocate();
  std::vector<Extent> weights_read_by(const Loaded& loaded) const;
  void copy_weights(std::size_t place, Address from, Stream stream) const;
  void prepare(const Loaded& loaded, const Address* weights, Stream stream) const;
  std::size_t workspace_at(std::int64_t n) const;
  double workspace_bound(std::int64_t low, std::int64_t high) const;
  void choose_kernel(Recent& recent, Size size, std::int64_t alignment, bool copies, bool is_promised) const;
  Taken take(Size size, std::int64_t alignment, bool may_copy = true) const;
  template <class Action>
  Status with_kernel(Size size, const std::uint64_t* inputs, bool may_copy, const Action& action) const;
  Span span_of(const Recent& recent, const std::uint64_t* inputs, std::size_t place) const;
  bool clashes(const Recent& recent, const std::uint64_t* inputs, const Span& span, std::size_t count) const;
  bool has_room(const Recent& recent, const std::uint64_t* inputs, Address workspace) const;
  std::size_t copied_bytes(const Recent& recent, const std::uint64_t* inputs, std::size_t place) const;
  void launch(Recent& recent, Bindings bindings, Stream stream, bool may_overlap) const;
  std::int64_t least_alignment() const { return info_->realigns ? kPacketAlignment : 1; }

  const LayerInfo* info_ = nullptr;
  CUctx_st* context_ = nullptr;
  Owned<Address> memory_;  ///< The weights, then each kernel's packed buffers.
  std::vector<Address> weights_;
  std::vector<Loaded> kernels_;
  Realigner realigner_;
  Staircase workspace_;
  mutable std::vector<Recent> recent_;
  mutable std::mutex preparing_;
  mutable Turns turns_;
};

}  // namespace tilesmith_export
