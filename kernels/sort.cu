// A stable least-significant-digit radix sort in the manner of Onesweep (Adinets and Merrill, 2022):
// each pass reads and writes the data once, and a tile learns where its keys go by looking back at
// the counts that earlier tiles publish.
#include "sort.h"

#include "primitives/key.cuh"
#include "primitives/mask.cuh"

template <class Word>
DEVICE u32 digit_of(Word key, u32 shift) {
  return (u32)(key >> shift) & (RADIX - 1);
}

// Lanes spread over copies of each counter, so equal digits seldom collide.
constexpr u32 COUNTERS = 8192;

struct HistogramShared {
  u32 counts[COUNTERS];
};

template <class Word>
DEVICE void histogram(const HistogramArgs& args, HistogramShared& shared) {
  constexpr u32 COPIES = COUNTERS / RADIX / sizeof(Word), ITEMS = 8;
  for (u32 c = threadIdx.x; c < COUNTERS; c += BLOCK_THREADS) shared.counts[c] = 0;
  __syncthreads();
  for (u32 first = blockIdx.x * BLOCK_THREADS * ITEMS; first < args.rows; first += gridDim.x * BLOCK_THREADS * ITEMS) {
    u32 rows[ITEMS];
    Word keys[ITEMS];
    tile_rows(first, args.rows, rows);
    load_as<Word>(args.keys, rows, keys);
    for (u32 pass = 0; pass < args.passes; pass++) {
      u32* counts = shared.counts + pass * RADIX * COPIES + threadIdx.x % COPIES;
      FOR_EACH(i, ITEMS) if (rows[i] != NO_ROW) atomicAdd(counts + digit_of(keys[i], pass * RADIX_BITS) * COPIES, 1u);
    }
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < args.passes * RADIX; bin += BLOCK_THREADS) {
    u32 count = 0;
    FOR_EACH(copy, COPIES) count += shared.counts[bin * COPIES + copy];
    if (count != 0) atomicAdd(args.counts + bin, count);
  }
}

KERNEL(sort_histogram_32, HistogramArgs, BLOCK_THREADS, 4) {
  SHARED(HistogramShared, shared);
  histogram<u32>(args, shared);
}

KERNEL(sort_histogram_64, HistogramArgs, BLOCK_THREADS, 4) {
  SHARED(HistogramShared, shared);
  histogram<u64>(args, shared);
}

constexpr u32 SORT_WARPS = SORT_THREADS / WARP_SIZE;
// A tile's word for a digit is 0, then its own count plus one, then this bit with the position at
// which the next tile's keys of that digit start.
constexpr u32 RESOLVED = 1u << 31;

typedef u32 WarpSums[RADIX / WARP_SIZE];

template <class Word, u32 ITEMS>
struct SweepShared {
  // Keys and ids take turns, which makes room for a larger tile, and so for longer runs of each digit.
  union {
    Word keys[SORT_THREADS * ITEMS];
    u32 ids[SORT_THREADS * ITEMS];
  };
  // First each warp's digit counts, then where in the tile its next key of each digit goes.
  u32 cursors[SORT_WARPS][RADIX];
  // A key's position in the output, less its position in the sorted tile.
  u32 displacements[RADIX];
  WarpSums sums[2];
  u32 tile;
};

// Every thread calls. The first RADIX each give a digit's count, and get the sum of those of the digits below.
DEVICE u32 count_below_digit(u32 count, WarpSums& sums) {
  u32 below = 0;
  if (threadIdx.x < RADIX) {
    below = warp_inclusive_sum(count) - count;
    if (lane_id() == WARP_SIZE - 1) sums[warp_id()] = below + count;
  }
  __syncthreads();
  if (threadIdx.x < RADIX) FOR_EACH(warp, RADIX / WARP_SIZE - 1) below += warp < warp_id() ? sums[warp] : 0;
  return below;
}

DEVICE u32 lanes_with_digit(u32 digit) {
  u32 peers = ALL_LANES;
  FOR_EACH(bit, RADIX_BITS) peers &= lanes_agreeing(digit, 1u << bit);
  return peers;
}

// Where the keys of this thread's digit in the tiles before `tile` end.
DEVICE u32 look_back(const u32* words, u32 tile) {
  u32 sum = 0;
  while (true) {
    tile--;
    u32 word;
    while ((word = load_fresh(words + (u64)tile * RADIX)) == 0) spin();
    if (word & RESOLVED) return sum + (word ^ RESOLVED);
    sum += word - 1;
  }
}

template <class Word, u32 ITEMS, bool FULL>
DEVICE void sweep_tile(const SweepArgs& args, SweepShared<Word, ITEMS>& shared, u32 tile) {
  const u32 first = tile * SORT_THREADS * ITEMS, valid = args.rows - first;
  const u32 mine = warp_id() * WARP_SIZE * ITEMS + lane_id();
  u32* cursors = shared.cursors[warp_id()];

  // Padding has the greatest digit and the last positions, so it stays at the end of the last tile.
  Word keys[ITEMS];
  const Word* input = static_cast<const Word*>(args.keys) + first + mine;
  FOR_EACH(i, ITEMS) keys[i] = FULL || mine + i * WARP_SIZE < valid ? input[i * WARP_SIZE] : ~(Word)0;
  // Counting before ranking lets later tiles see the counts sooner.
  FOR_EACH(i, ITEMS) atomicAdd(cursors + digit_of(keys[i], args.shift), 1u);
  __syncthreads();

  const bool owns_digit = threadIdx.x < RADIX;
  u32* words = args.progress + RADIX + threadIdx.x;
  u32 count = 0;
  if (owns_digit) {
    FOR_EACH(warp, SORT_WARPS) count += shared.cursors[warp][threadIdx.x];
    if (tile != 0) store_fresh(words + (u64)tile * RADIX, count + 1);
  }
  const u32 start = count_below_digit(count, shared.sums[0]);
  u32 before = 0;
  if (tile == 0) before = count_below_digit(owns_digit ? args.counts[threadIdx.x] : 0, shared.sums[1]);
  if (owns_digit) {
    u32 cursor = start;
    FOR_EACH(warp, SORT_WARPS) {
      const u32 warp_count = shared.cursors[warp][threadIdx.x];
      shared.cursors[warp][threadIdx.x] = cursor;
      cursor += warp_count;
    }
  }
  __syncthreads();

  // Keeping each key's digit since the count would cost more registers than working it out again.
  const u32 shift = opaque(args.shift);
  u32 positions[ITEMS];
  FOR_EACH(i, ITEMS) {
    const u32 digit = digit_of(keys[i], shift), peers = lanes_with_digit(digit);
    const u32 leader = 31 - __clz(peers), rank = __popc(peers & lanes_below());
    u32 cursor = 0;
    if (lane_id() == leader) cursor = atomicAdd(cursors + digit, rank + 1);
    positions[i] = __shfl_sync(ALL_LANES, cursor, leader) + rank;
    shared.keys[positions[i]] = keys[i];
  }
  // The ids take the keys' registers, and arrive during the look back.
  u32 ids[ITEMS];
  if (args.ids) {
    FOR_EACH(i, ITEMS) ids[i] = FULL || mine + i * WARP_SIZE < valid ? args.ids[first + mine + i * WARP_SIZE] : 0;
  } else {
    FOR_EACH(i, ITEMS) ids[i] = first + mine + i * WARP_SIZE;
  }
  if (owns_digit) {
    if (tile != 0) before = look_back(words, tile);
    store_fresh(words + (u64)tile * RADIX, RESOLVED | (before + count));
    shared.displacements[threadIdx.x] = before - start;
  }
  __syncthreads();

  // Of the sorted keys that this thread writes, four to a word.
  u32 digits[(ITEMS + 3) / 4] = {};
  FOR_EACH(i, ITEMS) {
    const u32 position = i * SORT_THREADS + threadIdx.x;
    if (!FULL && position >= valid) break;
    const Word key = shared.keys[position];
    const u32 digit = digit_of(key, args.shift);
    digits[i / 4] |= digit << i % 4 * RADIX_BITS;
    if (args.sorted_keys) static_cast<Word*>(args.sorted_keys)[position + shared.displacements[digit]] = key;
  }
  __syncthreads();
  FOR_EACH(i, ITEMS) shared.ids[positions[i]] = ids[i];
  __syncthreads();
  FOR_EACH(i, ITEMS) {
    const u32 position = i * SORT_THREADS + threadIdx.x;
    if (!FULL && position >= valid) break;
    args.sorted_ids[position + shared.displacements[digit_of(digits[i / 4], i % 4 * RADIX_BITS)]] = shared.ids[position];
  }
}

template <class Word, u32 ITEMS>
DEVICE void sweep(const SweepArgs& args) {
  typedef SweepShared<Word, ITEMS> Shared;
  static_assert(sizeof(Shared) <= SORT_THREADS * ITEMS * sizeof(Word) + SORT_FIXED_SHARED);
  Shared& shared = *dynamic_shared<Shared>();
  // Tiles go by ticket, so that every tile that a block waits for has already started.
  if (threadIdx.x == 0) shared.tile = atomicAdd(args.progress, 1u);
  FOR_EACH(i, RADIX / WARP_SIZE) shared.cursors[warp_id()][i * WARP_SIZE + lane_id()] = 0;
  __syncthreads();
  const u32 tile = shared.tile;
  if (args.rows - tile * SORT_THREADS * ITEMS >= SORT_THREADS * ITEMS) {
    sweep_tile<Word, ITEMS, true>(args, shared, tile);
  } else {
    sweep_tile<Word, ITEMS, false>(args, shared, tile);
  }
}

KERNEL(sort_sweep_32, SweepArgs, SORT_THREADS, 2) { sweep<u32, SORT_ITEMS_32>(args); }
KERNEL(sort_sweep_64, SweepArgs, SORT_THREADS, 2) { sweep<u64, SORT_ITEMS_64>(args); }

DEVICE bool sorts_before(const WideKeys& keys, u32 a, u32 b) {
  for (u32 w = 0; w < keys.count; w++) {
    const u64 x = wide_word(keys, w, a), y = wide_word(keys, w, b);
    if (x != y) return x < y;
  }
  return a < b;
}

// A warp counts the rows before its own. Quadratic, but one launch where the radix sort takes ten.
KERNEL(sort_by_rank, RankArgs, BLOCK_THREADS, 4) {
  const u32 row = (blockIdx.x * BLOCK_THREADS + threadIdx.x) / WARP_SIZE;
  if (row >= args.keys.rows) return;
  u32 rank = 0;
  for (u32 other = lane_id(); other < args.keys.rows; other += WARP_SIZE) rank += sorts_before(args.keys, other, row);
  rank = warp_sum(rank);
  if (lane_id() == 0) args.order[rank] = row;
}

KERNEL(sort_ties, TieArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  mask_rows(args.mask, scratch, [&](const u32(&rows)[THREAD_ROWS], bool(&keep)[THREAD_ROWS]) {
    FOR_EACH(i, THREAD_ROWS) {
      const u32 row = rows[i];
      keep[i] = false;
      if (row == NO_ROW) continue;
      const u32 around[3] = {row - 1, row, row + 1 < args.mask.rows ? row + 1 : NO_ROW};
      u64 keys[3];
      load_codes(args.keys, around, keys);
      const bool ends = around[2] == NO_ROW || keys[2] != keys[1];
      args.run_ends[row] = ends;
      keep[i] = !ends || (row != 0 && keys[0] == keys[1]);
    }
  });
}
