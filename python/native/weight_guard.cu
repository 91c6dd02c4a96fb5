// Notices a change to weights that PyTorch has not counted. A warp sums one piece.
#include "guard_types.hpp"

/// Each word changes the sum in a way of its own, so that not even flipping every sign cancels out.
__device__ unsigned scrambled(unsigned word, unsigned place) {
  word += 0x9E3779B9U * place;
  word = (word ^ word >> 16) * 0x85EBCA6BU;
  word = (word ^ word >> 13) * 0xC2B2AE35U;
  return word ^ word >> 16;
}

__device__ unsigned checksum_of(const guard::Piece& piece) {
  const unsigned lane = threadIdx.x % 32, chunks = piece.address % 16 == 0 ? piece.bytes / 16 : 0;
  unsigned sum = 0;
#pragma unroll 8
  for (unsigned i = lane; i < chunks; i += 32) {
    const uint4 words = __ldcs(reinterpret_cast<const uint4*>(piece.address) + i);
    sum += scrambled(words.x, 4 * i) + scrambled(words.y, 4 * i + 1) + scrambled(words.z, 4 * i + 2) +
           scrambled(words.w, 4 * i + 3);
  }
  for (unsigned i = 16 * chunks + lane; i < piece.bytes; i += 32)
    sum += scrambled(reinterpret_cast<const unsigned char*>(piece.address)[i], i);
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  return sum;
}

/// These bytes are a NaN in every floating type.
__device__ void spoil(const guard::Outputs& outputs) {
  for (int place = 0; place < outputs.count; ++place) {
    for (unsigned long long i = threadIdx.x; i < outputs.bytes[place]; i += blockDim.x)
      reinterpret_cast<unsigned char*>(outputs.addresses[place])[i] = 0xFF;
  }
}

/// With no `alarm`, it stores the checksums.
extern "C" __global__ void guard_weights(guard::Piece* pieces, int count, volatile int* alarm,
                                         const __grid_constant__ guard::Outputs outputs) {
  const int place = blockIdx.x * guard::pieces_in_block + threadIdx.x / 32;
  bool has_changed = false;
  if (place < count) {
    const unsigned checksum = checksum_of(pieces[place]);
    has_changed = checksum != pieces[place].checksum;
    if (alarm == nullptr && threadIdx.x % 32 == 0) pieces[place].checksum = checksum;
  }
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");  // The network's last kernel may still be writing.
#endif
  if (!__syncthreads_or(has_changed) || alarm == nullptr) return;
  *alarm = 1;
  spoil(outputs);
}
