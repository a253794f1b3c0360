// Keys: several columns' codes packed into words, for joins, group-bys and sorts alike.
#pragma once
#include "primitives/base.h"

constexpr u32 MAX_KEY_PARTS = 12;
// The word of a row that can match nothing, and of an empty slot. Hashed words use 63 bits.
constexpr u64 NO_KEY = 0xffffffffffffffff;

// A code c becomes the digit ((c - low) ^ flip) + offset, or table[c] where there is a table, and adds
// ((digit >> shift) & mask) * multiplier to the word. A code outside low..=low+span, or one that the
// table sends to 0, makes the word NO_KEY.
struct KeyPart {
  Col column;
  const u32* table;
  u64 low;
  u64 span;
  u64 flip;
  u64 offset;
  u64 null_digit;
  u64 mask;
  u64 multiplier;
  u32 shift;
  // Whether NULL makes the word NO_KEY instead of giving `null_digit`.
  u32 null_rejects;
};

struct KeyWord {
  KeyPart parts[MAX_KEY_PARTS];
  u32 count;
};

// How a key finds its slot.
enum : u32 {
  // The word is the slot.
  KEY_DIRECT,
  // The word is mixed, taken modulo the size, and stored in the slot.
  KEY_PACKED,
  // Several words, packed beforehand, go through Murmur. The slot stores a representative row.
  KEY_WIDE,
};

// Word w of row r is at words[w * rows + r].
struct WideKeys {
  const u64* words;
  u32 count;
  u32 rows;
};

struct Key {
  KeyWord word;
  WideKeys wide;
  u32 mode;
};
