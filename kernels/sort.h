// Sorting words with row ids.
#pragma once
#include "primitives/key.h"

constexpr u32 RADIX_BITS = 8;
constexpr u32 RADIX = 256;
constexpr u32 SORT_THREADS = 384;
// Keys per thread, by key width. A tile must fit the oldest card's 64 KB, and a thread its 80 registers.
constexpr u32 SORT_ITEMS_32 = 23;
constexpr u32 SORT_ITEMS_64 = 15;
// Shared memory besides the tile.
constexpr u32 SORT_FIXED_SHARED = (SORT_THREADS / 32 + 1) * RADIX * 4 + 72;

// Counts every pass's digits in one read of the keys, into zeroed counts[pass * RADIX + digit].
struct HistogramArgs {
  const void* keys;
  u32* counts;
  u32 passes;
  u32 rows;
};

struct SweepArgs {
  const void* keys;
  // Null for the row numbers.
  const u32* ids;
  // Null if the keys are no longer wanted.
  void* sorted_keys;
  u32* sorted_ids;
  // This pass's digit counts.
  const u32* counts;
  // Zeroed: a ticket counter, then RADIX words per tile from word RADIX on.
  u32* progress;
  u32 shift;
  u32 rows;
};

// Sorts a few rows by all their words at once.
struct RankArgs {
  WideKeys keys;
  u32* order;
};

// Masks the sorted keys that equal a neighbour, and flags the last of each run of equals.
struct TieArgs {
  Col keys;
  u8* run_ends;
  Mask mask;
};
