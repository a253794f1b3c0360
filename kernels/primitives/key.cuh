// Packing and hashing keys.
#pragma once
#include "primitives/column.cuh"
#include "primitives/key.h"

// Gives NO_KEY for NO_ROW.
template <u32 N>
DEVICE void pack_word(const KeyWord& key, const u32 (&rows)[N], u64 (&words)[N]) {
  bool rejected[N];
  FOR_EACH(i, N) words[i] = 0, rejected[i] = rows[i] == NO_ROW;
  for (u32 p = 0; p < key.count; p++) {
    const KeyPart& part = key.parts[p];
    u64 codes[N];
    load_codes(part.column, rows, codes);
    FOR_EACH(i, N) {
      u64 digit;
      if (codes[i] == 0) {
        digit = part.null_digit;
        rejected[i] |= part.null_rejects != 0;
      } else if (part.table) {
        digit = part.table[codes[i]];
        rejected[i] |= digit == 0;
        digit += part.offset;
      } else {
        digit = ((codes[i] - part.low) ^ part.flip) + part.offset;
        rejected[i] |= codes[i] - part.low > part.span;
      }
      words[i] += (digit >> part.shift & part.mask) * part.multiplier;
    }
  }
  FOR_EACH(i, N) if (rejected[i]) words[i] = NO_KEY;
}

// Murmur3's finaliser. Real keys are too regular to take modulo a table's size unmixed.
DEVICE u64 mix(u64 word) {
  word = (word ^ word >> 33) * 0xff51afd7ed558ccd;
  word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53;
  return word ^ word >> 33;
}

DEVICE u32 home_slot(u64 hash, u32 slots) { return (u32)hash % slots; }
DEVICE u32 next_slot(u32 slot, u32 slots) { return slot + 1 == slots ? 0 : slot + 1; }

DEVICE u64 wide_word(const WideKeys& keys, u32 word, u32 row) { return keys.words[(u64)word * keys.rows + row]; }

// MurmurHash64A of a row's words, in 63 bits; NO_KEY if the row can match nothing.
DEVICE u64 wide_hash(const WideKeys& keys, u32 row) {
  constexpr u64 M = 0xc6a4a7935bd1e995;
  if (row == NO_ROW) return NO_KEY;
  u64 hash = keys.count * M;
  for (u32 w = 0; w < keys.count; w++) {
    u64 word = wide_word(keys, w, row);
    if (word == NO_KEY) return NO_KEY;
    word *= M;
    hash = (hash ^ (word ^ word >> 47) * M) * M;
  }
  return mix(hash) >> 1;
}

DEVICE bool wide_equal(const WideKeys& a, u32 row_a, const WideKeys& b, u32 row_b) {
  for (u32 w = 0; w < a.count; w++) {
    if (wide_word(a, w, row_a) != wide_word(b, w, row_b)) return false;
  }
  return true;
}

// A wide key's slot: half of its hash, which settles most mismatches, above a representative row.
DEVICE u64 wide_entry(u64 hash, u32 row) { return hash >> 32 << 32 | row; }

DEVICE bool wide_matches(u64 entry, const WideKeys& stored, u64 hash, const WideKeys& keys, u32 row) {
  return entry >> 32 == hash >> 32 && wide_equal(stored, (u32)entry, keys, row);
}

// The rows' words, or for a wide key their hashes.
template <u32 N>
DEVICE void load_keys(const Key& key, const u32 (&rows)[N], u64 (&words)[N]) {
  if (key.mode != KEY_WIDE) return pack_word(key.word, rows, words);
  FOR_EACH(i, N) words[i] = wide_hash(key.wide, rows[i]);
}

// Finds or claims the slot of a hashed key by linear probing, in a table whose slots are `stride`
// words apart and start with their key. NO_ROW if `limit` probes found no room.
DEVICE u32 claim_slot(const Key& key, u64 word, u32 row, u64* table, u32 slots, u32 stride, u32 limit) {
  const bool wide = key.mode == KEY_WIDE;
  const u64 mine = wide ? wide_entry(word, row) : word;
  u32 slot = home_slot(wide ? word : mix(word), slots);
  for (u32 probes = 0; probes < limit; probes++, slot = next_slot(slot, slots)) {
    u64* at = table + (u64)slot * stride;
    // A slot changes once, from empty, so a stale read only costs the compare-and-swap.
    u64 seen = *at;
    if (seen == NO_KEY) seen = atomicCAS(at, NO_KEY, mine);
    if (seen == NO_KEY || seen == mine) return slot;
    if (wide && wide_matches(seen, key.wide, word, key.wide, row)) return slot;
  }
  return NO_ROW;
}

// The first row to arrive stays. Reading first spares a much-repeated key the atomics.
DEVICE u32 elect(u32* at, u32 row) {
  u32 seen = *at;
  if (seen == NO_ROW) seen = atomicCAS(at, NO_ROW, row);
  return seen == NO_ROW ? row : seen;
}

// A Bloom filter keeps a key's three bits in one word, so that a test is one load.
DEVICE u32 bloom_word(u64 hash, u32 words) { return (u32)(hash >> 32) & (words - 1); }
DEVICE u32 bloom_bits(u64 hash) { return 1u << (hash & 31) | 1u << (hash >> 5 & 31) | 1u << (hash >> 10 & 31); }
