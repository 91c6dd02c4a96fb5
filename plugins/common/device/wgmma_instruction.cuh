// The wgmma instruction for each width. PTX wants every register of the sums by name, hence these tables.
#pragma once

#include "common/device/numeric.cuh"

// clang-format off
// For each width, it calls X with the number of each sum after the first.
#define WGMMA_SUMS_8(X) X(1) X(2) X(3)
#define WGMMA_SUMS_16(X) WGMMA_SUMS_8(X) X(4) X(5) X(6) X(7)
#define WGMMA_SUMS_24(X) WGMMA_SUMS_16(X) X(8) X(9) X(10) X(11)
#define WGMMA_SUMS_32(X) WGMMA_SUMS_24(X) X(12) X(13) X(14) X(15)
#define WGMMA_SUMS_40(X) WGMMA_SUMS_32(X) X(16) X(17) X(18) X(19)
#define WGMMA_SUMS_48(X) WGMMA_SUMS_40(X) X(20) X(21) X(22) X(23)
#define WGMMA_SUMS_56(X) WGMMA_SUMS_48(X) X(24) X(25) X(26) X(27)
#define WGMMA_SUMS_64(X) WGMMA_SUMS_56(X) X(28) X(29) X(30) X(31)
#define WGMMA_SUMS_72(X) WGMMA_SUMS_64(X) X(32) X(33) X(34) X(35)
#define WGMMA_SUMS_80(X) WGMMA_SUMS_72(X) X(36) X(37) X(38) X(39)
#define WGMMA_SUMS_88(X) WGMMA_SUMS_80(X) X(40) X(41) X(42) X(43)
#define WGMMA_SUMS_96(X) WGMMA_SUMS_88(X) X(44) X(45) X(46) X(47)
#define WGMMA_SUMS_104(X) WGMMA_SUMS_96(X) X(48) X(49) X(50) X(51)
#define WGMMA_SUMS_112(X) WGMMA_SUMS_104(X) X(52) X(53) X(54) X(55)
#define WGMMA_SUMS_120(X) WGMMA_SUMS_112(X) X(56) X(57) X(58) X(59)
#define WGMMA_SUMS_128(X) WGMMA_SUMS_120(X) X(60) X(61) X(62) X(63)
#define WGMMA_SUMS_136(X) WGMMA_SUMS_128(X) X(64) X(65) X(66) X(67)
#define WGMMA_SUMS_144(X) WGMMA_SUMS_136(X) X(68) X(69) X(70) X(71)
#define WGMMA_SUMS_152(X) WGMMA_SUMS_144(X) X(72) X(73) X(74) X(75)
#define WGMMA_SUMS_160(X) WGMMA_SUMS_152(X) X(76) X(77) X(78) X(79)
#define WGMMA_SUMS_168(X) WGMMA_SUMS_160(X) X(80) X(81) X(82) X(83)
#define WGMMA_SUMS_176(X) WGMMA_SUMS_168(X) X(84) X(85) X(86) X(87)
#define WGMMA_SUMS_184(X) WGMMA_SUMS_176(X) X(88) X(89) X(90) X(91)
#define WGMMA_SUMS_192(X) WGMMA_SUMS_184(X) X(92) X(93) X(94) X(95)
#define WGMMA_SUMS_200(X) WGMMA_SUMS_192(X) X(96) X(97) X(98) X(99)
#define WGMMA_SUMS_208(X) WGMMA_SUMS_200(X) X(100) X(101) X(102) X(103)
#define WGMMA_SUMS_216(X) WGMMA_SUMS_208(X) X(104) X(105) X(106) X(107)
#define WGMMA_SUMS_224(X) WGMMA_SUMS_216(X) X(108) X(109) X(110) X(111)
#define WGMMA_SUMS_232(X) WGMMA_SUMS_224(X) X(112) X(113) X(114) X(115)
#define WGMMA_SUMS_240(X) WGMMA_SUMS_232(X) X(116) X(117) X(118) X(119)
#define WGMMA_SUMS_248(X) WGMMA_SUMS_240(X) X(120) X(121) X(122) X(123)
#define WGMMA_SUMS_256(X) WGMMA_SUMS_248(X) X(124) X(125) X(126) X(127)

#define WGMMA_NAME(i) ", %" #i
#define WGMMA_OUTPUT(i) , "+f"(sums[i])

// Each width, with the numbers of the inputs, which follow the sums.
#define WGMMA_8(CASE) CASE(8, 4, 5, 6, 7, 8, 9)
#define WGMMA_16(CASE) CASE(16, 8, 9, 10, 11, 12, 13)
#define WGMMA_24(CASE) CASE(24, 12, 13, 14, 15, 16, 17)
#define WGMMA_32(CASE) CASE(32, 16, 17, 18, 19, 20, 21)
#define WGMMA_40(CASE) CASE(40, 20, 21, 22, 23, 24, 25)
#define WGMMA_48(CASE) CASE(48, 24, 25, 26, 27, 28, 29)
#define WGMMA_56(CASE) CASE(56, 28, 29, 30, 31, 32, 33)
#define WGMMA_64(CASE) CASE(64, 32, 33, 34, 35, 36, 37)
#define WGMMA_72(CASE) CASE(72, 36, 37, 38, 39, 40, 41)
#define WGMMA_80(CASE) CASE(80, 40, 41, 42, 43, 44, 45)
#define WGMMA_88(CASE) CASE(88, 44, 45, 46, 47, 48, 49)
#define WGMMA_96(CASE) CASE(96, 48, 49, 50, 51, 52, 53)
#define WGMMA_104(CASE) CASE(104, 52, 53, 54, 55, 56, 57)
#define WGMMA_112(CASE) CASE(112, 56, 57, 58, 59, 60, 61)
#define WGMMA_120(CASE) CASE(120, 60, 61, 62, 63, 64, 65)
#define WGMMA_128(CASE) CASE(128, 64, 65, 66, 67, 68, 69)
#define WGMMA_136(CASE) CASE(136, 68, 69, 70, 71, 72, 73)
#define WGMMA_144(CASE) CASE(144, 72, 73, 74, 75, 76, 77)
#define WGMMA_152(CASE) CASE(152, 76, 77, 78, 79, 80, 81)
#define WGMMA_160(CASE) CASE(160, 80, 81, 82, 83, 84, 85)
#define WGMMA_168(CASE) CASE(168, 84, 85, 86, 87, 88, 89)
#define WGMMA_176(CASE) CASE(176, 88, 89, 90, 91, 92, 93)
#define WGMMA_184(CASE) CASE(184, 92, 93, 94, 95, 96, 97)
#define WGMMA_192(CASE) CASE(192, 96, 97, 98, 99, 100, 101)
#define WGMMA_200(CASE) CASE(200, 100, 101, 102, 103, 104, 105)
#define WGMMA_208(CASE) CASE(208, 104, 105, 106, 107, 108, 109)
#define WGMMA_216(CASE) CASE(216, 108, 109, 110, 111, 112, 113)
#define WGMMA_224(CASE) CASE(224, 112, 113, 114, 115, 116, 117)
#define WGMMA_232(CASE) CASE(232, 116, 117, 118, 119, 120, 121)
#define WGMMA_240(CASE) CASE(240, 120, 121, 122, 123, 124, 125)
#define WGMMA_248(CASE) CASE(248, 124, 125, 126, 127, 128, 129)
#define WGMMA_256(CASE) CASE(256, 128, 129, 130, 131, 132, 133)

// Expanding all of them takes the compiler 35 ms. So a kernel with one width defines WGMMA_WIDTH first.
#ifdef WGMMA_WIDTH
#define WGMMA_ROW(width) WGMMA_##width
#define WGMMA_ROW_OF(width) WGMMA_ROW(width)
#define WGMMA_WIDTHS(CASE) \
  static_assert(2 * Count == WGMMA_WIDTH, "WGMMA_WIDTH leaves out this width"); \
  WGMMA_ROW_OF(WGMMA_WIDTH)(CASE)
#else
#define WGMMA_WIDTHS(CASE) \
  WGMMA_8(CASE) WGMMA_16(CASE) WGMMA_24(CASE) WGMMA_32(CASE) WGMMA_40(CASE) WGMMA_48(CASE) \
  WGMMA_56(CASE) WGMMA_64(CASE) WGMMA_72(CASE) WGMMA_80(CASE) WGMMA_88(CASE) WGMMA_96(CASE) \
  WGMMA_104(CASE) WGMMA_112(CASE) WGMMA_120(CASE) WGMMA_128(CASE) WGMMA_136(CASE) WGMMA_144(CASE) \
  WGMMA_152(CASE) WGMMA_160(CASE) WGMMA_168(CASE) WGMMA_176(CASE) WGMMA_184(CASE) WGMMA_192(CASE) \
  WGMMA_200(CASE) WGMMA_208(CASE) WGMMA_216(CASE) WGMMA_224(CASE) WGMMA_232(CASE) WGMMA_240(CASE) \
  WGMMA_248(CASE) WGMMA_256(CASE)
#endif

#define WGMMA_TEXT(types, width, operands, adds, transposes) \
  "{ .reg .pred add; setp.ne.b32 add, %" #adds ", 0;\n" \
  "  wgmma.mma_async.sync.aligned.m64n" #width types " {%0" WGMMA_SUMS_##width(WGMMA_NAME) "}, " \
  operands ", add, 1, 1" transposes "; }"

#define WGMMA_SHARED(types, transposes, width, in0, in1, in2) \
  asm volatile(WGMMA_TEXT(types, width, "%" #in0 ", %" #in1, in2, transposes) \
               : "+f"(sums[0]) WGMMA_SUMS_##width(WGMMA_OUTPUT) \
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

#define WGMMA_REGISTERS(types, transposes, width, in0, in1, in2, in3, in4, in5) \
  asm volatile(WGMMA_TEXT(types, width, "{%" #in0 ", %" #in1 ", %" #in2 ", %" #in3 "}, %" #in4, in5, transposes) \
               : "+f"(sums[0]) WGMMA_SUMS_##width(WGMMA_OUTPUT) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}))
#define WGMMA_REGISTERS_CASE(width, ...) \
  if constexpr (Count != width / 2) {} \
  else if constexpr (is_same<Element, f16>) WGMMA_REGISTERS("k16.f32.f16.f16", ", 0", width, __VA_ARGS__); \
  else if constexpr (is_same<Element, bf16>) WGMMA_REGISTERS("k16.f32.bf16.bf16", ", 0", width, __VA_ARGS__); \
  else WGMMA_REGISTERS("k8.f32.tf32.tf32", "", width, __VA_ARGS__);

/// The same with each warp's 16 rows of A in registers, as for mma.sync, and a K-major B. `a` is read in the
/// background, so it must not change before the group has been waited for.
template <class Element, int Count>
__device__ __forceinline__ void start_wgmma(float (&sums)[Count], const unsigned (&a)[4], unsigned long long b,
                                            bool adds) {
  static_assert((sizeof(Element) == 2 || is_same<Element, tf32>) && Count % 4 == 0 && Count <= 128,
                "16-bit types or tf32, and 8 to 256 columns");
  WGMMA_WIDTHS(WGMMA_REGISTERS_CASE)
}
// clang-format on
