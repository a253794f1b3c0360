// Joins. An index maps each distinct key to one row that has it: the key's representative.
#pragma once
#include "primitives/key.h"

// Filled with ones when empty. A slot is a row (KEY_DIRECT), a word and a row in 16 bytes
// (KEY_PACKED), or half a hash and a row in 8 (KEY_WIDE). A hashed index is never full.
struct Index {
  void* entries;
  u32 slots;
};

struct IndexInsertArgs {
  Key key;
  Index index;
  // Optional: each row's representative, NO_ROW if its key can match nothing.
  u32* representatives;
  // Set if two rows share a key.
  u32* repeated;
  u32 rows;
};

// Writes each probing row's match, and masks the rows that have one.
struct IndexFindArgs {
  Key key;
  WideKeys stored;
  Index index;
  u32* matches;
  Mask mask;
};

// Lists rows by representative: `join_group_count` sizes the groups and ranks each row in its group,
// and once the sizes are summed into `starts`, `join_group_fill` writes `members`.
struct GroupArgs {
  const u32* representatives;
  u32* sizes;
  u32* ranks;
  const u32* starts;
  u32* members;
  u32 rows;
};

// Writes pairs first..first+pairs of a join. Probe row p has those from offsets[p] on, with the
// members of the group of matches[p]. Without offsets it is the cross join with `build_rows` rows.
struct PairArgs {
  const u32* offsets;
  const u32* matches;
  const u32* starts;
  const u32* members;
  u32* probe_ids;
  u32* build_ids;
  u64 first;
  u32 pairs;
  u32 probe_rows;
  u32 build_rows;
};
