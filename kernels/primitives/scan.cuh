// Sums and prefix sums over a warp and a block. Every thread calls, and every thread gets its result.
#pragma once
#include "primitives/platform.cuh"

template <class T>
DEVICE T warp_sum(T value) {
  FOR_EACH(step, 5) value += __shfl_xor_sync(ALL_LANES, value, 1 << step);
  return value;
}

DEVICE u32 warp_inclusive_sum(u32 value) {
  FOR_EACH(step, 5) {
    const u32 below = __shfl_up_sync(ALL_LANES, value, 1 << step);
    if (lane_id() >= 1u << step) value += below;
  }
  return value;
}

// Free for the next call as soon as one returns.
struct BlockScratch {
  u64 warps[32];
};

DEVICE u64 block_sum(u64 value, BlockScratch& scratch) {
  value = warp_sum(value);
  if (lane_id() == 0) scratch.warps[warp_id()] = value;
  __syncthreads();
  u64 total = 0;
  for (u32 warp = 0; warp < blockDim.x / WARP_SIZE; warp++) total += scratch.warps[warp];
  __syncthreads();
  return total;
}

DEVICE u32 block_exclusive_sum(u32 value, u32& total, BlockScratch& scratch) {
  const u32 inclusive = warp_inclusive_sum(value);
  if (lane_id() == WARP_SIZE - 1) scratch.warps[warp_id()] = inclusive;
  __syncthreads();
  u32 before = 0;
  total = 0;
  for (u32 warp = 0; warp < blockDim.x / WARP_SIZE; warp++) {
    if (warp == warp_id()) before = total;
    total += (u32)scratch.warps[warp];
  }
  __syncthreads();
  return before + inclusive - value;
}

// The sum of the counts of the chunks before this block's. There are few enough chunks that each
// block adding them up is cheaper than one more launch.
DEVICE u32 count_before_chunk(const u32* chunk_counts, BlockScratch& scratch) {
  u32 sum = 0;
  for (u32 chunk = threadIdx.x; chunk < blockIdx.x; chunk += blockDim.x) sum += chunk_counts[chunk];
  return (u32)block_sum(sum, scratch);
}
