// The part of CUDA C++ that the kernels use, for the host compiler.
//
// A launch runs on one host thread, so a plain read-modify-write is atomic.
#pragma once
#define BASALT_EMULATED
#include <math.h>
#include <string.h>

#include "primitives/base.h"

namespace emulator {

struct Dimension {
  u32 x;
};

// What the running GPU thread sees.
struct Thread {
  Dimension thread, block, threads, blocks;
  u8* dynamic_shared;
  bool seeded;
};

constexpr u32 STATIC_SHARED_BYTES = 48 * 1024;

extern __thread __attribute__((tls_model("initial-exec"))) Thread* current;

// The block's own shared memory, poisoned on first use.
u8* static_shared(u32 bytes);
void barrier();
// Waits for the warp, and returns what each lane passed.
const u64* exchange(u64 value);
u32 ballot(bool vote);
void yield();
void maybe_yield();

struct Registration {
  Registration(const char* name, void (*run)(const void*), u64 argument_bytes);
};

template <class To, class From>
inline To bit_cast(From from) {
  To to = {};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

}  // namespace emulator

#define KERNEL(name, Args, threads, blocks)                                                              \
  static void name(const Args& args);                                                                    \
  static emulator::Registration name##_registration(                                                     \
      #name, [](const void* args) { name(*static_cast<const Args*>(args)); }, sizeof(Args));             \
  static void name(const Args& args)
#define SHARED(Type, name)                                      \
  static_assert(sizeof(Type) <= emulator::STATIC_SHARED_BYTES); \
  Type& name = *reinterpret_cast<Type*>(emulator::static_shared(sizeof(Type)))
#define DEVICE inline

#define threadIdx (emulator::current->thread)
#define blockIdx (emulator::current->block)
#define blockDim (emulator::current->threads)
#define gridDim (emulator::current->blocks)

template <class T>
inline T* dynamic_shared() {
  return reinterpret_cast<T*>(emulator::current->dynamic_shared);
}

inline void interleave() {
  if (emulator::current->seeded) emulator::maybe_yield();
}
inline void spin() { emulator::yield(); }
inline void __threadfence() { interleave(); }
inline void __syncthreads() { emulator::barrier(); }
inline u32 opaque(u32 value) { return value; }
inline u32 load_fresh(const u32* at) { return interleave(), *const_cast<const volatile u32*>(at); }
inline void store_fresh(u32* at, u32 value) { interleave(), *const_cast<volatile u32*>(at) = value; }

inline u32 __ballot_sync(u32, bool vote) { return emulator::ballot(vote); }
inline u32 lanes_agreeing(u32 value, u32 bit) { return emulator::ballot(value & bit) ^ (value & bit ? 0 : ~0u); }

template <class T>
inline T __shfl_sync(u32, T value, u32 lane) {
  return emulator::bit_cast<T>(emulator::exchange(emulator::bit_cast<u64>(value))[lane % 32]);
}
template <class T>
inline T __shfl_xor_sync(u32 lanes, T value, u32 flip) {
  return __shfl_sync(lanes, value, threadIdx.x ^ flip);
}
template <class T>
inline T __shfl_up_sync(u32 lanes, T value, u32 distance) {
  return __shfl_sync(lanes, value, threadIdx.x - (threadIdx.x % 32 >= distance ? distance : 0));
}

#define ATOMIC(name, updated)     \
  template <class T>              \
  inline T name(T* at, T value) { \
    interleave();                 \
    const T old = *at;            \
    *at = updated;                \
    return old;                   \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMax, old < value ? value : old)
ATOMIC(atomicExch, value)
#undef ATOMIC

template <class T>
inline T atomicCAS(T* at, T expected, T value) {
  interleave();
  const T old = *at;
  if (old == expected) *at = value;
  return old;
}

inline u32 __popc(u32 bits) { return __builtin_popcount(bits); }
inline u32 __ffs(u32 bits) { return __builtin_ffs(bits); }
inline u32 __clz(u32 bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline i64 __double_as_longlong(double value) { return emulator::bit_cast<i64>(value); }
inline double __longlong_as_double(i64 bits) { return emulator::bit_cast<double>(bits); }
inline u32 __float_as_uint(float value) { return emulator::bit_cast<u32>(value); }
inline float __uint_as_float(u32 bits) { return emulator::bit_cast<float>(bits); }
