// Group-by: initialise a table, insert the rows, scan for the groups, and write their results.
#pragma once
#include "primitives/key.h"

constexpr u32 AGGREGATE_THREADS = 512;
// Word 0 of an entry is its key or its count, so no optional word is ever there.
constexpr u32 NO_WORD = 0;

// An entry is `stride` words: the key unless the table is direct, the row count, then the states.
// Every state's identity is zero.
struct GroupTable {
  u64* entries;
  u32 slots;
  u32 stride;
  u32 count_word;
  u32 hashed;
};

// States work on codes. A sum of values follows from the sum of their codes and their count.
enum : u32 {
  // Only counts NULLs.
  STATE_NONE,
  // One word that cannot overflow.
  STATE_SUM,
  // Three words, with carries. The codes may have 16 bytes.
  STATE_SUM_CARRIED,
  STATE_SUM_DOUBLE,
  STATE_SUM_FLOAT,
  STATE_MAX,
  // Holds the complement of the code, so that it is a maximum too.
  STATE_MIN,
  // Two words each, under the entry's lock.
  STATE_MAX_WIDE,
  STATE_MIN_WIDE,
};

struct State {
  Col column;
  u32 kind;
  u32 word;
  // NULLs are counted rather than values, because they are usually the fewer.
  u32 nulls_word;
};

// How a block first gathers its rows in shared memory.
enum : u32 {
  LOCAL_NONE,
  // Every slot has `copies` local entries.
  LOCAL_ALL,
  // The first slots to arrive get a local entry, which catches few groups and skewed ones.
  LOCAL_CACHE,
};

struct InsertArgs {
  Key key;
  GroupTable table;
  const State* states;
  State few[FEW];
  // Set if a key found no slot within `probe_limit`.
  u32* full;
  u32 probe_limit;
  u32 state_count;
  u32 rows;
  u32 local;
  // A power of two for LOCAL_CACHE.
  u32 local_entries;
  // A power of two.
  u32 copies;
  // Whether the table is direct and has no results, so that it only needs to know which slots occur.
  u32 marks_only;
  // Whether neighbouring rows of one group may be combined in a warp first. No state is carried or wide.
  u32 combines;
  // If there is one, every update takes this word of the entry as a lock, and nothing is local.
  u32 lock_word;
  // Whether even the states that have an atomic form go under the lock.
  u32 lock_all;
};

// Masks the slots that hold a group, and finds the most rows that one has.
struct GroupScanArgs {
  GroupTable table;
  Mask mask;
  u64* most_rows;
};

enum : u32 {
  // (key / a) % b.
  RESULT_KEY,
  // A wide key's representative row.
  RESULT_ROW,
  RESULT_COUNT,
  // The sum of values whose codes start from `base`; an overflow unless its code is 1..=(a, b).
  RESULT_SUM,
  RESULT_SUM_DOUBLE,
  RESULT_MAX,
  RESULT_MIN,
};

struct GroupResult {
  void* output;
  u64 a;
  u64 b;
  u64 base_low;
  u64 base_high;
  u64 output_base_low;
  u64 output_base_high;
  u32 output_width;
  u32 kind;
  u32 word;
  u32 words;
  u32 nulls_word;
};

struct GroupResultArgs {
  GroupTable table;
  // Null for every slot.
  const u32* slots;
  const GroupResult* results;
  GroupResult few[FEW];
  u32* faults;
  u32 result_count;
  u32 groups;
};
