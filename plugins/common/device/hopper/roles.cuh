// The warps of a Hopper block: `Consumers` warpgroups that multiply, and after them those that load.
#pragma once

#include "common/device/wgmma.cuh"

namespace hopper {

/// A block may start with too few registers for wide sums. Unless `ConsumerRegisters` is 0, the `Loaders`
/// warpgroups then give up all but `ProducerRegisters`.
template <int Consumers, int ConsumerRegisters, int ProducerRegisters, int Loaders = 1>
struct Roles {
  static_assert(ConsumerRegisters == 0 || Loaders * ProducerRegisters + Consumers * ConsumerRegisters <=
                                              512 / (Consumers + Loaders) / 8 * 8 * (Consumers + Loaders),
                "a consumer would wait for ever for registers that the block does not have");

  int warp = uniform_warp_index();

  /// Each is true in one thread, and whole warps must ask.
  __device__ bool is_producer(int which = 0) const { return warp == 4 * Consumers + which && is_elected(); }
  __device__ bool sets_up_barriers() const { return warp == 0 && is_elected(); }

  template <bool HasProducer = true, class Load, class Consume>
  __device__ __forceinline__ void play(const Load& load, const Consume& consume) const {
    if (HasProducer && warp >= 4 * Consumers) {
      if constexpr (ConsumerRegisters > 0)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(ProducerRegisters));
      load();
    } else {
      if constexpr (ConsumerRegisters > 0)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(ConsumerRegisters));
      consume();
    }
  }
};

}  // namespace hopper
