// The wgmma instruction for each width. PTX wants every register of the sums by name, hence these tables.
#pragma once

#include "common/device/numeric.cuh"

// clang-format off
#define WGMMA_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WGMMA_NAMES_32 WGMMA_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_NAMES_48 WGMMA_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define WGMMA_NAMES_64 WGMMA_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define WGMMA_NAMES_80 WGMMA_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define WGMMA_NAMES_96 WGMMA_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define WGMMA_NAMES_112 WGMMA_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define WGMMA_NAMES_128 WGMMA_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_NAMES_144 WGMMA_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define WGMMA_NAMES_160 WGMMA_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define WGMMA_NAMES_176 WGMMA_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define WGMMA_NAMES_192 WGMMA_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define WGMMA_NAMES_208 WGMMA_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define WGMMA_NAMES_224 WGMMA_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define WGMMA_NAMES_240 WGMMA_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define WGMMA_NAMES_256 WGMMA_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define WGMMA_EIGHT(i) \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
  "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define WGMMA_SUMS_16 WGMMA_EIGHT(0)
#define WGMMA_SUMS_32 WGMMA_SUMS_16, WGMMA_EIGHT(8)
#define WGMMA_SUMS_48 WGMMA_SUMS_32, WGMMA_EIGHT(16)
#define WGMMA_SUMS_64 WGMMA_SUMS_48, WGMMA_EIGHT(24)
#define WGMMA_SUMS_80 WGMMA_SUMS_64, WGMMA_EIGHT(32)
#define WGMMA_SUMS_96 WGMMA_SUMS_80, WGMMA_EIGHT(40)
#define WGMMA_SUMS_112 WGMMA_SUMS_96, WGMMA_EIGHT(48)
#define WGMMA_SUMS_128 WGMMA_SUMS_112, WGMMA_EIGHT(56)
#define WGMMA_SUMS_144 WGMMA_SUMS_128, WGMMA_EIGHT(64)
#define WGMMA_SUMS_160 WGMMA_SUMS_144, WGMMA_EIGHT(72)
#define WGMMA_SUMS_176 WGMMA_SUMS_160, WGMMA_EIGHT(80)
#define WGMMA_SUMS_192 WGMMA_SUMS_176, WGMMA_EIGHT(88)
#define WGMMA_SUMS_208 WGMMA_SUMS_192, WGMMA_EIGHT(96)
#define WGMMA_SUMS_224 WGMMA_SUMS_208, WGMMA_EIGHT(104)
#define WGMMA_SUMS_240 WGMMA_SUMS_224, WGMMA_EIGHT(112)
#define WGMMA_SUMS_256 WGMMA_SUMS_240, WGMMA_EIGHT(120)

// The numbers after `width` are those of the five inputs, which follow the sums. The last two transpose.
#define WGMMA_OF_TYPE(types, transposes, width, in0, in1, in2) \
  asm volatile( \
      "{ .reg .pred add; setp.ne.b32 add, %" #in2 ", 0;\n" \
      "  wgmma.mma_async.sync.aligned.m64n" #width types " {" WGMMA_NAMES_##width "}," \
      " %" #in0 ", %" #in1 ", add, 1, 1" transposes "; }" \
      : WGMMA_SUMS_##width \
      : "l"(a), "l"(b), "r"(int{adds}), "n"(int{!AIsKMajor}), "n"(int{!BIsKMajor}))
#define WGMMA_CASE(width, in0, in1, in2, in3, in4) \
  if constexpr (Count != width / 2) {} \
  else if constexpr (is_same<Element, f16>) WGMMA_OF_TYPE("k16.f32.f16.f16", ", %" #in3 ", %" #in4, width, in0, in1, in2); \
  else if constexpr (is_same<Element, bf16>) WGMMA_OF_TYPE("k16.f32.bf16.bf16", ", %" #in3 ", %" #in4, width, in0, in1, in2); \
  else if constexpr (is_same<Element, tf32>) WGMMA_OF_TYPE("k8.f32.tf32.tf32", "", width, in0, in1, in2); \
  else WGMMA_OF_TYPE("k32.f32.e4m3.e4m3", "", width, in0, in1, in2);

/// Starts a product of 64 rows by 2 * Count columns over 32 bytes of terms, from two descriptors. Unless it
/// `adds`, it replaces the sums.
template <class Element, bool AIsKMajor, bool BIsKMajor, int Count>
__device__ __forceinline__ void start_wgmma(float (&sums)[Count], unsigned long long a, unsigned long long b,
                                            bool adds) {
  static_assert(!is_same<Element, f32> && Count % 8 == 0 && Count <= 128, "no true f32, and 16 to 256 columns");
  WGMMA_CASE(16, 8, 9, 10, 11, 12)
  WGMMA_CASE(32, 16, 17, 18, 19, 20)
  WGMMA_CASE(48, 24, 25, 26, 27, 28)
  WGMMA_CASE(64, 32, 33, 34, 35, 36)
  WGMMA_CASE(80, 40, 41, 42, 43, 44)
  WGMMA_CASE(96, 48, 49, 50, 51, 52)
  WGMMA_CASE(112, 56, 57, 58, 59, 60)
  WGMMA_CASE(128, 64, 65, 66, 67, 68)
  WGMMA_CASE(144, 72, 73, 74, 75, 76)
  WGMMA_CASE(160, 80, 81, 82, 83, 84)
  WGMMA_CASE(176, 88, 89, 90, 91, 92)
  WGMMA_CASE(192, 96, 97, 98, 99, 100)
  WGMMA_CASE(208, 104, 105, 106, 107, 108)
  WGMMA_CASE(224, 112, 113, 114, 115, 116)
  WGMMA_CASE(240, 120, 121, 122, 123, 124)
  WGMMA_CASE(256, 128, 129, 130, 131, 132)
}
// clang-format on
