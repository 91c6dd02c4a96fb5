// A ring of stages in shared memory that TMA fills and wgmma empties.
#pragma once

#include "common/device/barrier.cuh"

/// A stage, and the parity of the lap that reaches it.
template <int Stages>
struct RingPosition {
  unsigned stage = 0, parity = 0;

  __device__ void advance() {
    if (++stage < Stages) return;
    stage = 0;
    parity ^= 1;
  }

  __device__ void skip(unsigned steps) {
    stage += steps;
    parity ^= stage / Stages % 2;
    stage %= Stages;
  }
};

/// Each stage has a barrier that says that it is full, and one that says that it is empty.
template <int Stages, int StageBytes>
struct Ring {
  using Position = RingPosition<Stages>;
  static constexpr int stage_bytes = StageBytes, bytes = Stages * StageBytes, barrier_bytes = 16 * Stages;

  SharedAddress stages, barriers;

  __device__ SharedAddress at(Position position) const { return stages + position.stage * StageBytes; }
  __device__ Barrier full(Position position) const { return {barriers + 16 * position.stage}; }
  __device__ Barrier empty(Position position) const { return {full(position).address + 8}; }

  /// One thread calls this. `readers` arrivals empty a stage, and `writers` fill it.
  __device__ void init(int readers, int writers = 1) const {
#pragma unroll
    for (unsigned stage = 0; stage < Stages; ++stage) {
      full({stage}).init(writers);
      empty({stage}).init(readers);
    }
  }

  /// Waits until the producer may fill the stage. Its loads must then bring `bytes` to `full`.
  __device__ void claim(Position position, int bytes = StageBytes) const {
    wait_until_empty(position);
    full(position).arrive_expecting(bytes);
  }

  /// Each reading warp frees a stage in the `Loaders` blocks that load into it. Lane i gives the i-th
  /// `loader`.
  template <int Loaders = 1>
  __device__ void release(Position position, unsigned loader = 0) const {
    if (threadIdx.x % 32 >= Loaders) return;
    if constexpr (Loaders == 1) empty(position).arrive();
    if constexpr (Loaders > 1) empty(position).arrive_in(loader);
  }

  /// The producer's last act if readers are in other blocks: they must not arrive at a block that has left.
  __device__ void drain(Position position) const {
#pragma unroll 1
    for (int i = 0; i < Stages; ++i, position.advance()) wait_until_empty(position);
  }

  /// A new barrier passes this at once.
  __device__ void wait_until_empty(Position position) const {
    empty(position).wait(position.parity ^ 1);
  }

  __device__ void wait_until_full(Position position) const {
    full(position).wait(position.parity);
  }
};
