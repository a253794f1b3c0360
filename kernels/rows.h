// Moving rows: masks to row ids, composing row ids, recoding, packing and prefix sums.
#pragma once
#include "primitives/key.h"

struct ExpandArgs {
  Mask mask;
  u32* ids;
};

// Copies two words to pinned memory, where the host is watching for them.
struct CounterArgs {
  const u64* from;
  u64* to;
};

constexpr u32 MAX_COMPOSED = 8;

// outputs[v][i] = inputs[v][selection[i]], and NO_ROW stays NO_ROW. A null input is the identity, and a
// null selection counts up from `first` in steps of 1 + `gap`.
struct ComposeArgs {
  const u32* inputs[MAX_COMPOSED];
  u32* outputs[MAX_COMPOSED];
  const u32* selection;
  u32 first;
  u32 gap;
  u32 count;
  u32 rows;
};

// output[positions[i]] = values[i], or 1 in a byte where there are no values. NO_ROW is skipped.
struct ScatterArgs {
  const u32* positions;
  const u32* values;
  void* output;
  u32 rows;
};

// Writes a column's codes densely: through `table` if there is one, else shifted unless NULL.
struct Recode {
  Col column;
  const u32* table;
  u64 shift_low;
  u64 shift_high;
  void* output;
  u32 output_width;
};

constexpr u32 MAX_RECODES = 16;

struct RecodeArgs {
  Recode recodes[MAX_RECODES];
  u32 count;
  u32 rows;
};

// output[i] is the word of row selection[i], or of row i * step, plus prefixes[i] << prefix_shift.
struct PackArgs {
  KeyWord key;
  const u32* selection;
  const u32* prefixes;
  void* output;
  u32 output_width;
  u32 prefix_shift;
  u32 step;
  u32 rows;
};

// Exclusive prefix sums of a column of counts. `chunks.words` is unused.
struct PrefixArgs {
  Col counts;
  Mask chunks;
  u32* output;
};
