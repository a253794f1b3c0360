// Window functions, over rows that are sorted by partition and order. Positions are stored plus one, as
// the codes of a column whose least value is 0.
#pragma once
#include "primitives/key.h"

// Flags each row whose key differs from the next one's.
struct RunEndArgs {
  WideKeys keys;
  u8* ends;
};

// Runs of equal rows: each row's run, and each run's last row. Without arrays, all rows are one run.
struct Runs {
  const u32* numbers;
  const u32* lasts;
  u32 count;
};

enum : u32 {
  // `offset` rows on from the current one.
  EDGE_ROWS,
  // `offset` runs of peers on.
  EDGE_GROUPS,
  // Where the order key has moved on by `offset`. NULLs are at no distance from each other.
  EDGE_RANGE,
};

// The first row of each row's frame or, with `is_end`, the row after its last. Always within its partition.
struct EdgeArgs {
  Runs partitions;
  Runs peers;
  Col key;
  u32* output;
  i64 offset;
  u32 kind;
  u32 is_end;
  u32 descending;
  u32 nulls_first;
  u32 rows;
};

// A frame's aggregate comes from a tree over the rows, so any frame costs a logarithm of its length and
// a sum of floats never subtracts.
constexpr u32 TREE_FANOUT = 4;
constexpr u32 MAX_TREE_LEVELS = 16;

enum : u32 {
  FRAME_COUNT,
  // The caller has made sure that no sum overflows 128 bits.
  FRAME_SUM,
  FRAME_SUM_DOUBLE,
  FRAME_SUM_FLOAT,
  FRAME_MIN,
  FRAME_MAX,
};

// The state of some rows, and how many of them are not NULL.
struct TreeNode {
  u64 low;
  u64 high;
  u64 count;
};

// Node i of levels[0] covers TREE_FANOUT rows, and each further level as many nodes. Only whole nodes exist.
struct Tree {
  Col column;
  TreeNode* levels[MAX_TREE_LEVELS];
  u32 kind;
};

struct TreeLevelArgs {
  Tree tree;
  u32 level;
  u32 nodes;
};

// A sum is of values whose codes start from `base`; an overflow unless its own code is 1..=max_code.
struct FrameArgs {
  Tree tree;
  Col starts;
  Col ends;
  void* output;
  u32* faults;
  u64 base_low;
  u64 base_high;
  u64 output_base_low;
  u64 output_base_high;
  u64 max_code_low;
  u64 max_code_high;
  u32 output_width;
  u32 rows;
};
