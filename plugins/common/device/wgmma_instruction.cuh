// The wgmma instruction for each width. PTX wants every register of the sums by name, hence these tables.
#pragma once

#include "common/device/numeric.cuh"

// clang-format off
#define WGMMA_NAMES_8 "%0, %1, %2, %3"
#define WGMMA_NAMES_16 WGMMA_NAMES_8 ", %4, %5, %6, %7"
#define WGMMA_NAMES_24 WGMMA_NAMES_16 ", %8, %9, %10, %11"
#define WGMMA_NAMES_32 WGMMA_NAMES_24 ", %12, %13, %14, %15"
#define WGMMA_NAMES_40 WGMMA_NAMES_32 ", %16, %17, %18, %19"
#define WGMMA_NAMES_48 WGMMA_NAMES_40 ", %20, %21, %22, %23"
#define WGMMA_NAMES_56 WGMMA_NAMES_48 ", %24, %25, %26, %27"
#define WGMMA_NAMES_64 WGMMA_NAMES_56 ", %28, %29, %30, %31"
#define WGMMA_NAMES_72 WGMMA_NAMES_64 ", %32, %33, %34, %35"
#define WGMMA_NAMES_80 WGMMA_NAMES_72 ", %36, %37, %38, %39"
#define WGMMA_NAMES_88 WGMMA_NAMES_80 ", %40, %41, %42, %43"
#define WGMMA_NAMES_96 WGMMA_NAMES_88 ", %44, %45, %46, %47"
#define WGMMA_NAMES_104 WGMMA_NAMES_96 ", %48, %49, %50, %51"
#define WGMMA_NAMES_112 WGMMA_NAMES_104 ", %52, %53, %54, %55"
#define WGMMA_NAMES_120 WGMMA_NAMES_112 ", %56, %57, %58, %59"
#define WGMMA_NAMES_128 WGMMA_NAMES_120 ", %60, %61, %62, %63"
#define WGMMA_NAMES_136 WGMMA_NAMES_128 ", %64, %65, %66, %67"
#define WGMMA_NAMES_144 WGMMA_NAMES_136 ", %68, %69, %70, %71"
#define WGMMA_NAMES_152 WGMMA_NAMES_144 ", %72, %73, %74, %75"
#define WGMMA_NAMES_160 WGMMA_NAMES_152 ", %76, %77, %78, %79"
#define WGMMA_NAMES_168 WGMMA_NAMES_160 ", %80, %81, %82, %83"
#define WGMMA_NAMES_176 WGMMA_NAMES_168 ", %84, %85, %86, %87"
#define WGMMA_NAMES_184 WGMMA_NAMES_176 ", %88, %89, %90, %91"
#define WGMMA_NAMES_192 WGMMA_NAMES_184 ", %92, %93, %94, %95"
#define WGMMA_NAMES_200 WGMMA_NAMES_192 ", %96, %97, %98, %99"
#define WGMMA_NAMES_208 WGMMA_NAMES_200 ", %100, %101, %102, %103"
#define WGMMA_NAMES_216 WGMMA_NAMES_208 ", %104, %105, %106, %107"
#define WGMMA_NAMES_224 WGMMA_NAMES_216 ", %108, %109, %110, %111"
#define WGMMA_NAMES_232 WGMMA_NAMES_224 ", %112, %113, %114, %115"
#define WGMMA_NAMES_240 WGMMA_NAMES_232 ", %116, %117, %118, %119"
#define WGMMA_NAMES_248 WGMMA_NAMES_240 ", %120, %121, %122, %123"
#define WGMMA_NAMES_256 WGMMA_NAMES_248 ", %124, %125, %126, %127"

#define WGMMA_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WGMMA_SUMS_8 WGMMA_FOUR(0)
#define WGMMA_SUMS_16 WGMMA_SUMS_8, WGMMA_FOUR(4)
#define WGMMA_SUMS_24 WGMMA_SUMS_16, WGMMA_FOUR(8)
#define WGMMA_SUMS_32 WGMMA_SUMS_24, WGMMA_FOUR(12)
#define WGMMA_SUMS_40 WGMMA_SUMS_32, WGMMA_FOUR(16)
#define WGMMA_SUMS_48 WGMMA_SUMS_40, WGMMA_FOUR(20)
#define WGMMA_SUMS_56 WGMMA_SUMS_48, WGMMA_FOUR(24)
#define WGMMA_SUMS_64 WGMMA_SUMS_56, WGMMA_FOUR(28)
#define WGMMA_SUMS_72 WGMMA_SUMS_64, WGMMA_FOUR(32)
#define WGMMA_SUMS_80 WGMMA_SUMS_72, WGMMA_FOUR(36)
#define WGMMA_SUMS_88 WGMMA_SUMS_80, WGMMA_FOUR(40)
#define WGMMA_SUMS_96 WGMMA_SUMS_88, WGMMA_FOUR(44)
#define WGMMA_SUMS_104 WGMMA_SUMS_96, WGMMA_FOUR(48)
#define WGMMA_SUMS_112 WGMMA_SUMS_104, WGMMA_FOUR(52)
#define WGMMA_SUMS_120 WGMMA_SUMS_112, WGMMA_FOUR(56)
#define WGMMA_SUMS_128 WGMMA_SUMS_120, WGMMA_FOUR(60)
#define WGMMA_SUMS_136 WGMMA_SUMS_128, WGMMA_FOUR(64)
#define WGMMA_SUMS_144 WGMMA_SUMS_136, WGMMA_FOUR(68)
#define WGMMA_SUMS_152 WGMMA_SUMS_144, WGMMA_FOUR(72)
#define WGMMA_SUMS_160 WGMMA_SUMS_152, WGMMA_FOUR(76)
#define WGMMA_SUMS_168 WGMMA_SUMS_160, WGMMA_FOUR(80)
#define WGMMA_SUMS_176 WGMMA_SUMS_168, WGMMA_FOUR(84)
#define WGMMA_SUMS_184 WGMMA_SUMS_176, WGMMA_FOUR(88)
#define WGMMA_SUMS_192 WGMMA_SUMS_184, WGMMA_FOUR(92)
#define WGMMA_SUMS_200 WGMMA_SUMS_192, WGMMA_FOUR(96)
#define WGMMA_SUMS_208 WGMMA_SUMS_200, WGMMA_FOUR(100)
#define WGMMA_SUMS_216 WGMMA_SUMS_208, WGMMA_FOUR(104)
#define WGMMA_SUMS_224 WGMMA_SUMS_216, WGMMA_FOUR(108)
#define WGMMA_SUMS_232 WGMMA_SUMS_224, WGMMA_FOUR(112)
#define WGMMA_SUMS_240 WGMMA_SUMS_232, WGMMA_FOUR(116)
#define WGMMA_SUMS_248 WGMMA_SUMS_240, WGMMA_FOUR(120)
#define WGMMA_SUMS_256 WGMMA_SUMS_248, WGMMA_FOUR(124)

// Each width, with the numbers of the inputs, which follow the sums.
#define WGMMA_WIDTHS(CASE) \
  CASE(8, 4, 5, 6, 7, 8, 9) CASE(16, 8, 9, 10, 11, 12, 13) \
  CASE(24, 12, 13, 14, 15, 16, 17) CASE(32, 16, 17, 18, 19, 20, 21) \
  CASE(40, 20, 21, 22, 23, 24, 25) CASE(48, 24, 25, 26, 27, 28, 29) \
  CASE(56, 28, 29, 30, 31, 32, 33) CASE(64, 32, 33, 34, 35, 36, 37) \
  CASE(72, 36, 37, 38, 39, 40, 41) CASE(80, 40, 41, 42, 43, 44, 45) \
  CASE(88, 44, 45, 46, 47, 48, 49) CASE(96, 48, 49, 50, 51, 52, 53) \
  CASE(104, 52, 53, 54, 55, 56, 57) CASE(112, 56, 57, 58, 59, 60, 61) \
  CASE(120, 60, 61, 62, 63, 64, 65) CASE(128, 64, 65, 66, 67, 68, 69) \
  CASE(136, 68, 69, 70, 71, 72, 73) CASE(144, 72, 73, 74, 75, 76, 77) \
  CASE(152, 76, 77, 78, 79, 80, 81) CASE(160, 80, 81, 82, 83, 84, 85) \
  CASE(168, 84, 85, 86, 87, 88, 89) CASE(176, 88, 89, 90, 91, 92, 93) \
  CASE(184, 92, 93, 94, 95, 96, 97) CASE(192, 96, 97, 98, 99, 100, 101) \
  CASE(200, 100, 101, 102, 103, 104, 105) CASE(208, 104, 105, 106, 107, 108, 109) \
  CASE(216, 108, 109, 110, 111, 112, 113) CASE(224, 112, 113, 114, 115, 116, 117) \
  CASE(232, 116, 117, 118, 119, 120, 121) CASE(240, 120, 121, 122, 123, 124, 125) \
  CASE(248, 124, 125, 126, 127, 128, 129) CASE(256, 128, 129, 130, 131, 132, 133)

#define WGMMA_TEXT(types, width, operands, adds, transposes) \
  "{ .reg .pred add; setp.ne.b32 add, %" #adds ", 0;\n" \
  "  wgmma.mma_async.sync.aligned.m64n" #width types " {" WGMMA_NAMES_##width "}, " operands ", add, 1, 1" transposes "; }"

#define WGMMA_SHARED(types, transposes, width, in0, in1, in2) \
  asm volatile(WGMMA_TEXT(types, width, "%" #in0 ", %" #in1, in2, transposes) \
               : WGMMA_SUMS_##width \
               : "l"(a), "l"(b), "r"(int{adds}), "n"(int{!AIsKMajor}), "n"(int{!BIsKMajor}))
#define WGMMA_SHARED_CASE(width, in0, in1, in2, in3, in4, in5) \
  if constexpr (Count != width / 2) {} \
  else if constexpr (is_same<Element, f16>) WGMMA_SHARED("k16.f32.f16.f16", ", %" #in3 ", %" #in4, width, in0, in1, in2); \
  else if constexpr (is_same<Element, bf16>) WGMMA_SHARED("k16.f32.bf16.bf16", ", %" #in3 ", %" #in4, width, in0, in1, in2); \
  else if constexpr (is_same<Element, tf32>) WGMMA_SHARED("k8.f32.tf32.tf32", "", width, in0, in1, in2); \
  else WGMMA_SHARED("k32.f32.e4m3.e4m3", "", width, in0, in1, in2);

/// Starts a product of 64 rows by 2 * Count columns over 32 bytes of terms, from two descriptors. Unless it
/// `adds`, it replaces the sums.
template <class Element, bool AIsKMajor, bool BIsKMajor, int Count>
__device__ __forceinline__ void start_wgmma(float (&sums)[Count], unsigned long long a, unsigned long long b,
                                            bool adds) {
  static_assert(!is_same<Element, f32> && Count % 4 == 0 && Count <= 128, "no true f32, and 8 to 256 columns");
  WGMMA_WIDTHS(WGMMA_SHARED_CASE)
}

#define WGMMA_REGISTERS(types, width, in0, in1, in2, in3, in4, in5) \
  asm volatile(WGMMA_TEXT(types, width, "{%" #in0 ", %" #in1 ", %" #in2 ", %" #in3 "}, %" #in4, in5, ", 0") \
               : WGMMA_SUMS_##width \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}))
#define WGMMA_REGISTERS_CASE(width, ...) \
  if constexpr (Count != width / 2) {} \
  else if constexpr (is_same<Element, f16>) WGMMA_REGISTERS("k16.f32.f16.f16", width, __VA_ARGS__); \
  else WGMMA_REGISTERS("k16.f32.bf16.bf16", width, __VA_ARGS__);

/// The same with each warp's 16 rows of A in registers, as for mma.sync, and a K-major B. `a` is read in the
/// background, so it must not change before the group has been waited for.
template <class Element, int Count>
__device__ __forceinline__ void start_wgmma(float (&sums)[Count], const unsigned (&a)[4], unsigned long long b,
                                            bool adds) {
  static_assert(sizeof(Element) == 2 && Count % 4 == 0 && Count <= 128, "16-bit types, and 8 to 256 columns");
  WGMMA_WIDTHS(WGMMA_REGISTERS_CASE)
}
// clang-format on
