// Lets a C++ compiler read a kernel: CUDA's built-ins, and twins of instructions.cuh.
// It includes no standard header, which would take longer than the kernel.
#include "device.hpp"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __cluster_dims__(...)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time, but for clusters, which have only dynamic shared memory.
#define __shared__ static

struct Index {
  unsigned x;
};
#define threadIdx (Index{emulator::thread_number()})
#define blockIdx (Index{emulator::block_number()})

#include "types.cuh"

inline u32 __float_as_uint(float value) { return __builtin_bit_cast(u32, value); }
inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline int __popc(u32 bits) { return __builtin_popcount(bits); }
inline int __ffs(u32 bits) { return __builtin_ffs(bits); }
inline u32 __byte_perm(u32 low, u32 high, u32 selectors) {
  u32 bytes = 0;
  for (int at = 0; at < 4; ++at)
    bytes |= u32(u8((u64(high) << 32 | low) >> (selectors >> 4 * at & 7) * 8)) << 8 * at;
  return bytes;
}

extern "C" float fmaf(float, float, float), fminf(float, float), fmaxf(float, float), fabsf(float),
    sqrtf(float), sinf(float), cosf(float), expf(float), exp2f(float);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

// Threads only change over at barriers, so plain code is atomic.
inline u32 atomicExch(u32* at, u32 value) {
  const u32 old = *at;
  *at = value;
  return old;
}
inline u32 atomicAdd(u32* at, u32 value) { return atomicExch(at, *at + value); }
inline u32 atomicMax(u32* at, u32 value) { return atomicExch(at, *at > value ? *at : value); }

inline void __syncthreads() { emulator::sync_block(); }
inline void __syncwarp() { emulator::exchange({}); }

template <class V> V __shfl_sync(u32, V value, int from) {
  return __builtin_bit_cast(
      V, emulator::exchange({{__builtin_bit_cast(u32, value)}})[from % WARP].words[0]);
}
template <class V> V __shfl_xor_sync(u32 mask, V value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x ^ distance);
}
template <class V> V __shfl_up_sync(u32 mask, V value, int distance) {
  const int lane = threadIdx.x % WARP;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
inline u32 __ballot_sync(u32, bool vote) {
  const emulator::Offer* const offers = emulator::exchange({{vote}});
  u32 votes = 0;
  for (int lane = 0; lane < WARP; ++lane) votes |= offers[lane].words[0] << lane;
  return votes;
}

#define INSTRUCTIONS_CUH

inline u32 bf16_bits(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline u32 narrow(bf16, float first, float second) {
  return bf16_bits(first) | bf16_bits(second) << 16;
}
inline u32 narrow(f16, float first, float second) {
  return f16_bits(first) | u32(f16_bits(second)) << 16;
}
inline float widen(f16 half) { return f16_value(half.bits); }
inline float max_or_nan(float a, float b) {
  return a != a || b != b ? __builtin_nanf("") : fmaxf(a, b);
}
inline float flushed(float x) { return fabsf(x) < __FLT_MIN__ ? x * 0 : x; }
// As far off as the hardware may be, about two steps, but exact where it is.
inline float approximate(float x) { return flushed(x == 1 ? x : x * (1 + 2 * __FLT_EPSILON__)); }
inline float fast_exp2(float x) { return approximate(exp2f(x)); }
inline float fast_reciprocal(float x) { return approximate(1 / flushed(x)); }
inline void store_global(void* to, const u32 (&words)[4]) {
  if (u64(to) % 16) emulator::fail("a store of 16 bytes is misaligned");
  __builtin_memcpy(to, words, 16);
}
inline u32 dynamic_shared() { return emulator::SHARED_START; }
inline void commit_copies() { commit(emulator::COPIES); }
template <int PENDING> void await_copies() { await(emulator::COPIES, PENDING); }
inline void publish_shared() {}
inline void begin_products() {}
inline void commit_products() { commit(emulator::PRODUCTS); }
template <int PENDING> void await_products() { await(emulator::PRODUCTS, PENDING); }
inline void pin(int&) {}
inline void let_next_start() {}
inline void await_previous() {}
inline void prefetch_map(const TensorMap&) {}
inline void publish_barriers() {}
inline void sync_cluster() { emulator::sync_blocks(); }
template <int BLOCKS> void copy_to_all(u32 to, const void* from, u32 bytes, u32 barrier) {
  copy_to_blocks(BLOCKS, to, from, bytes, barrier);
}

template <class... Pointers> void call_kernel(void (*kernel)(Pointers...), void** buffers) {
  // Braces evaluate in order.
  struct InOrder {
    InOrder(void (*kernel)(Pointers...), Pointers... pointers) { kernel(pointers...); }
  } call{kernel, static_cast<Pointers>(*buffers++)...};
}

template <class... Pointers> constexpr unsigned count_arguments(void (*)(Pointers...)) {
  return sizeof...(Pointers);
}

// The linker's bounds of the zeroed data, which is all `__shared__`.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define EXPORT_KERNEL(kernel)                                                          \
  extern "C" __attribute__((visibility("default")))                                    \
  const emulator::Entry entry = {[](void** buffers) { call_kernel(kernel, buffers); }, \
                                 count_arguments(kernel),                              \
                                 THREADS,                                              \
                                 CLUSTER,                                              \
                                 __bss_start,                                          \
                                 _end};
