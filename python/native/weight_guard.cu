// Notices a change to weights that PyTorch has not counted. A warp sums one piece.
#include "guard_types.hpp"

using guard::Piece;

/// No two words give the same result, so a change to one always shows. The place keeps changes from
/// cancelling out, as flipping every sign would.
__device__ unsigned scrambled(unsigned word, unsigned place) {
  word += 0x9E3779B9U * place;
  word = (word ^ word >> 16) * 0x85EBCA6BU;
  word = (word ^ word >> 13) * 0xC2B2AE35U;
  return word ^ word >> 16;
}

__device__ unsigned sum_over_warp(unsigned sum) {
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  return sum;
}

constexpr unsigned slice_bytes = guard::most_piece_bytes / guard::slices_in_piece;

/// Of the piece's bytes from `first`, which begins a slice, up to `last`. Those of its slices add up to it.
__device__ unsigned checksum_of(const Piece& piece, unsigned first, unsigned last) {
  const unsigned long long address = piece.address;
  const unsigned lane = threadIdx.x % 32, end = min(last, piece.bytes);
  const unsigned chunks = address % 16 == 0 ? end / 16 : 0;
  unsigned sum = 0;
#pragma unroll 8
  for (unsigned i = first / 16 + lane; i < chunks; i += 32) {
    const uint4 words = __ldcs(reinterpret_cast<const uint4*>(address) + i);
    sum += scrambled(words.x, 4 * i) + scrambled(words.y, 4 * i + 1) + scrambled(words.z, 4 * i + 2) +
           scrambled(words.w, 4 * i + 3);
  }
  for (unsigned i = max(first, 16 * chunks) + lane; i < end; i += 32)
    sum += scrambled(reinterpret_cast<const unsigned char*>(address)[i], i);
  return sum_over_warp(sum);
}

__device__ unsigned checksum_of_slice(const Piece& piece, unsigned slice) {
  return checksum_of(piece, slice * slice_bytes, (slice + 1) * slice_bytes);
}

__device__ void store_checksums(Piece& piece) {
  for (unsigned slice = 0; slice < guard::slices_in_piece; ++slice) {
    const unsigned checksum = checksum_of_slice(piece, slice);
    if (threadIdx.x % 32 == 0) piece.checksums[slice] = checksum;
  }
}

__device__ bool has_changed(const Piece& piece) {
  static_assert(guard::slices_in_piece == 32, "each lane holds the checksum of a slice");
  const unsigned stored = piece.checksums[threadIdx.x % 32];
  return checksum_of(piece, 0, guard::most_piece_bytes) != sum_over_warp(stored);
}

/// The turn stays with a slice that has changed, so that every later check finds it too.
__device__ bool has_a_slice_changed(Piece& piece) {
  const unsigned stored = piece.checksums[threadIdx.x % 32], turn = __shfl_sync(~0U, piece.turn, 0);
  const bool differs = checksum_of_slice(piece, turn) != __shfl_sync(~0U, stored, turn);
  if (!differs && threadIdx.x % 32 == 0) piece.turn = (turn + 1) * slice_bytes < piece.bytes ? turn + 1 : 0;
  return differs;
}

/// These bytes are a NaN in every floating type.
__device__ void spoil(const guard::Outputs& outputs) {
  for (int place = 0; place < outputs.count; ++place) {
    for (unsigned long long i = threadIdx.x; i < outputs.bytes[place]; i += blockDim.x)
      reinterpret_cast<unsigned char*>(outputs.addresses[place])[i] = 0xFF;
  }
}

extern "C" __global__ void guard_weights(Piece* pieces, unsigned count, guard::Task task, volatile int* alarm,
                                         const __grid_constant__ guard::Outputs outputs) {
  const unsigned place = blockIdx.x * guard::pieces_in_block + threadIdx.x / 32;
  bool differs = false;
  if (place < count) {
    if (task == guard::Task::store) store_checksums(pieces[place]);
    if (task == guard::Task::check_all) differs = has_changed(pieces[place]);
    if (task == guard::Task::check_a_slice) differs = has_a_slice_changed(pieces[place]);
  }
  differs = __syncthreads_or(differs);
#if __CUDA_ARCH__ >= 900
  // The network's last kernel may still be writing. One block waits in any case, so that this one ends later.
  if (differs || blockIdx.x == gridDim.x - 1) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (!differs) return;
  *alarm = 1;
  spoil(outputs);
}
