#include "join.h"

#include "primitives/key.cuh"
#include "primitives/mask.cuh"

struct alignas(16) PackedSlot {
  u64 word;
  u32 row;
};

DEVICE u32 insert(const Key& key, const Index& index, u64 word, u32 row) {
  if (key.mode == KEY_DIRECT) return elect(static_cast<u32*>(index.entries) + word, row);
  u64* table = static_cast<u64*>(index.entries);
  const bool wide = key.mode == KEY_WIDE;
  const u32 slot = claim_slot(key, word, row, table, index.slots, wide ? 1 : 2, index.slots);
  if (wide) return load_fresh(reinterpret_cast<u32*>(table + slot));
  return elect(&static_cast<PackedSlot*>(index.entries)[slot].row, row);
}

KERNEL(index_insert, IndexInsertArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS], representatives[THREAD_ROWS];
  u64 words[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  load_keys(args.key, rows, words);
  bool repeated = false;
  FOR_EACH(i, THREAD_ROWS) {
    representatives[i] = words[i] == NO_KEY ? NO_ROW : insert(args.key, args.index, words[i], rows[i]);
    repeated |= words[i] != NO_KEY && representatives[i] != rows[i];
  }
  if (args.representatives) store_as<u32>(args.representatives, rows, representatives);
  if (repeated && *args.repeated == 0) *args.repeated = 1;
}

DEVICE void find_packed(const Index& index, const u64 (&words)[THREAD_ROWS], u32 (&matches)[THREAD_ROWS]) {
  const PackedSlot* table = static_cast<const PackedSlot*>(index.entries);
  u32 slots[THREAD_ROWS];
  PackedSlot seen[THREAD_ROWS];
  // Most rows end at their first probe, so those go out together.
  FOR_EACH(i, THREAD_ROWS) {
    slots[i] = home_slot(mix(words[i]), index.slots);
    seen[i] = words[i] == NO_KEY ? PackedSlot{NO_KEY, NO_ROW} : table[slots[i]];
  }
  FOR_EACH(i, THREAD_ROWS) {
    while (seen[i].word != words[i] && seen[i].word != NO_KEY) {
      slots[i] = next_slot(slots[i], index.slots);
      seen[i] = table[slots[i]];
    }
    matches[i] = seen[i].row;
  }
}

DEVICE u32 find_wide(const IndexFindArgs& args, u64 hash, u32 row) {
  if (hash == NO_KEY) return NO_ROW;
  const u64* table = static_cast<const u64*>(args.index.entries);
  for (u32 slot = home_slot(hash, args.index.slots);; slot = next_slot(slot, args.index.slots)) {
    const u64 entry = table[slot];
    if (entry == NO_KEY || wide_matches(entry, args.stored, hash, args.key.wide, row)) return (u32)entry;
  }
}

KERNEL(index_find, IndexFindArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  mask_rows(args.mask, scratch, [&](const u32(&rows)[THREAD_ROWS], bool(&keep)[THREAD_ROWS]) {
    u64 words[THREAD_ROWS];
    u32 matches[THREAD_ROWS];
    load_keys(args.key, rows, words);
    if (args.key.mode == KEY_DIRECT) {
      const u32* table = static_cast<const u32*>(args.index.entries);
      FOR_EACH(i, THREAD_ROWS) matches[i] = words[i] == NO_KEY ? NO_ROW : table[words[i]];
    } else if (args.key.mode == KEY_PACKED) {
      find_packed(args.index, words, matches);
    } else {
      FOR_EACH(i, THREAD_ROWS) matches[i] = find_wide(args, words[i], rows[i]);
    }
    store_as<u32>(args.matches, rows, matches);
    FOR_EACH(i, THREAD_ROWS) keep[i] = matches[i] != NO_ROW;
  });
}

KERNEL(join_group_count, GroupArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS], groups[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  resolve(args.representatives, rows, groups);
  FOR_EACH(i, THREAD_ROWS) if (groups[i] != NO_ROW) args.ranks[rows[i]] = atomicAdd(&args.sizes[groups[i]], 1u);
}

KERNEL(join_group_fill, GroupArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS], groups[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  resolve(args.representatives, rows, groups);
  FOR_EACH(i, THREAD_ROWS) {
    if (groups[i] != NO_ROW) args.members[args.starts[groups[i]] + args.ranks[rows[i]]] = rows[i];
  }
}

// The last row in low..=high whose offset is at most `pair`.
DEVICE u32 owner_of(const u32* offsets, u32 pair, u32 low, u32 high) {
  while (low < high) {
    const u32 middle = low + (high - low + 1) / 2;
    if (offsets[middle] <= pair) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

struct OwnerBounds {
  u32 of[2];
};

// A thread per pair rather than per probe row, so a key with a million matches is no slower.
KERNEL(join_pairs, PairArgs, BLOCK_THREADS, 4) {
  SHARED(OwnerBounds, bounds);
  const u32 tile = blockIdx.x * TILE_ROWS;
  u32 outputs[THREAD_ROWS];
  tile_rows(tile, args.pairs, outputs);
  if (args.offsets && threadIdx.x < 2) {
    const u32 edge = (u32)args.first + tile + threadIdx.x * (TILE_ROWS - 1);
    bounds.of[threadIdx.x] = owner_of(args.offsets, edge, 0, args.probe_rows - 1);
  }
  __syncthreads();
  FOR_EACH(i, THREAD_ROWS) {
    if (outputs[i] == NO_ROW) continue;
    const u64 pair = args.first + outputs[i];
    u32 probe, build;
    if (args.offsets) {
      probe = owner_of(args.offsets, (u32)pair, bounds.of[0], bounds.of[1]);
      build = args.members[args.starts[args.matches[probe]] + (u32)pair - args.offsets[probe]];
    } else {
      probe = (u32)(pair / args.build_rows);
      build = (u32)(pair - (u64)probe * args.build_rows);
    }
    args.probe_ids[outputs[i]] = probe;
    args.build_ids[outputs[i]] = build;
  }
}
