// NVRTC has no standard headers, and its wheel has none of CUDA's, so the types are our own.
// Names in capitals that no file defines come from the launch plan, as macros.
#pragma once

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr float LARGEST_FLOAT = 3.40282347e38f;
constexpr float LOG2_E = 1.44269504f;
// Adding this rounds to a whole number, left in the sum's low bits. A conversion is 8 times slower.
constexpr float ROUNDER = 12582912.0f;

template <bool FIRST, class A, class B> struct Choice {
  using Type = A;
};
template <class A, class B> struct Choice<false, A, B> {
  using Type = B;
};
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::Type;

template <class V> DEVICE constexpr V smaller(V a, V b) { return a < b ? a : b; }
