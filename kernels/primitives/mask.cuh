// Writing a `Mask`. Block b owns chunk b, and all of its threads call.
#pragma once
#include "primitives/scan.cuh"

DEVICE u32 chunk_begin(const Mask& mask) { return blockIdx.x * mask.chunk_rows; }
DEVICE u32 chunk_end(const Mask& mask) { return least(chunk_begin(mask) + mask.chunk_rows, mask.rows); }

DEVICE void publish_count(const Mask& mask, u64 thread_count, BlockScratch& scratch) {
  const u64 count = block_sum(thread_count, scratch);
  if (threadIdx.x != 0) return;
  mask.chunk_counts[blockIdx.x] = (u32)count;
  if (count != 0) atomicAdd(mask.total, count);
}

// Sets the bits that `decide(rows, keep)` asks for. It is also given NO_ROW, whose answer is ignored.
template <class Decide>
DEVICE void mask_rows(const Mask& mask, BlockScratch& scratch, Decide decide) {
  const u32 end = chunk_end(mask);
  const u32 padded_end = (end + CHUNK_UNIT - 1) / CHUNK_UNIT * CHUNK_UNIT;
  u32 count = 0;
  for (u32 first = chunk_begin(mask); first < padded_end; first += TILE_ROWS) {
    u32 rows[THREAD_ROWS];
    bool keep[THREAD_ROWS];
    tile_rows(first, end, rows);
    decide(rows, keep);
    FOR_EACH(i, THREAD_ROWS) {
      const u32 word = __ballot_sync(ALL_LANES, rows[i] != NO_ROW && keep[i]);
      if (lane_id() != 0) continue;
      mask.words[(first + i * BLOCK_THREADS + threadIdx.x) / WARP_SIZE] = word;
      count += __popc(word);
    }
  }
  publish_count(mask, count, scratch);
}
