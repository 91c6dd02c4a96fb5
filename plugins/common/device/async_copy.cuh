// The block's shared memory, and copies into it that bypass the registers (sm_80 and later).
#pragma once

/// An address in the block's shared memory.
using SharedAddress = unsigned;

/// Aligned to the period of the widest swizzle.
__device__ __forceinline__ char* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared_memory[];
  return dynamic_shared_memory;
}

__device__ __forceinline__ SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy `Bytes` bytes. Unless `present`, it reads nothing and writes zeros.
template <int Bytes>
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool present = true) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  const SharedAddress to = shared_address(shared);
  const int absent = !present;
  if constexpr (Bytes == 16) {  // Only this size can bypass L1.
    asm volatile(
        "{ .reg .pred p; setp.ne.s32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(to),
        "l"(global), "r"(absent));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.s32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, p; }" ::"r"(to),
        "l"(global), "r"(absent), "n"(Bytes));
  }
}

/// Starts to copy the first `bytes` of a word, and writes zeros for the rest. To memcheck it reads the whole
/// word.
__device__ __forceinline__ void copy_word_async(void* shared, const void* global, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(bytes));
}

/// Closes a group of this thread's copies. An empty group counts too.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all but the latest `Pending` groups of this thread.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

__device__ __forceinline__ void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// A cache hint for data that is read once: it leaves L2 first, and so pushes out little else.
__device__ __forceinline__ unsigned long long evict_first_policy() {
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

/// 16 bytes that no other thread of the SM will want. With `EvictFirst`, nor will any other SM.
template <bool EvictFirst>
__device__ __forceinline__ uint4 load_once(const void* from) {
  uint4 words;
#define LOAD_ONCE(option, operand)                                                                      \
  asm volatile("ld.global.L1::no_allocate" option ".L2::128B.v4.u32 {%0, %1, %2, %3}, [%4]" operand ";" \
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)                             \
               : "l"(from), "l"(EvictFirst ? evict_first_policy() : 0))
  if constexpr (EvictFirst) LOAD_ONCE(".L2::cache_hint", ", %5");
  if constexpr (!EvictFirst) LOAD_ONCE("", "");
#undef LOAD_ONCE
  return words;
}
