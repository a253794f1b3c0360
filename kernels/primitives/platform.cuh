// What differs between a GPU and the emulator, and thread geometry.
#pragma once
#include "primitives/base.h"

#ifndef BASALT_EMULATED
// A kernel takes one struct, and has a fixed block size and a least number of blocks per processor.
#define KERNEL(name, Args, threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Args args)
// At most one of these per kernel.
#define SHARED(Type, name) __shared__ Type name
#define DEVICE __device__ __forceinline__

template <class T>
DEVICE T* dynamic_shared() {
  extern __shared__ __align__(16) u8 dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes);
}

// Where the emulator may run another thread. A GPU always may.
DEVICE void interleave() {}
// Called in each turn of a loop that waits for another thread.
DEVICE void spin() {}

// `value`, but the compiler cannot tell.
DEVICE u32 opaque(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

DEVICE u32 load_fresh(const u32* at) {
  u32 value;
  asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

DEVICE void store_fresh(u32* at, u32 value) {
  asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

// The lanes whose `value` agrees with the caller's in `bit`. In PTX because the compiler spends
// twice the instructions on the plain form, and the sort does this eight times a key.
DEVICE u32 lanes_agreeing(u32 value, u32 bit) {
  u32 lanes;
  asm volatile(
      "{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
      " vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(value), "r"(bit));
  return lanes;
}
#endif

constexpr u32 WARP_SIZE = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr u64 ALL_ONES = ~0ull;

struct alignas(16) Vector {
  u32 words[4];
};

DEVICE u32 lane_id() { return threadIdx.x % WARP_SIZE; }
DEVICE u32 warp_id() { return threadIdx.x / WARP_SIZE; }
DEVICE u32 lanes_below() { return (1u << lane_id()) - 1; }
DEVICE u128 join_words(u64 low, u64 high) { return (u128)high << 64 | low; }

template <class T>
DEVICE T least(T a, T b) {
  return b < a ? b : a;
}

// This thread's rows of the tile that starts at `first`, with NO_ROW from `end` on.
template <u32 N>
DEVICE void tile_rows(u32 first, u32 end, u32 (&rows)[N]) {
#pragma unroll
  for (u32 i = 0; i < N; i++) {
    const u32 row = first + i * blockDim.x + threadIdx.x;
    rows[i] = row < end ? row : NO_ROW;
  }
}

// For kernels with a thread per row. NO_ROW past the last.
DEVICE u32 own_row(u32 rows) {
  u32 row[1];
  tile_rows(blockIdx.x * BLOCK_THREADS, rows, row);
  return row[0];
}

#define FOR_EACH(i, count) _Pragma("unroll") for (u32 i = 0; i < (count); i++)
