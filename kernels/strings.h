// Functions of text whose dictionary is too large for the CPU to go through.
#pragma once
#include "primitives/key.h"

// The text of code c is bytes[offsets[c - 1]..offsets[c]], in UTF-8.
struct Strings {
  // If its width is 0 and its constant too, row r has code r.
  Col codes;
  const u64* offsets;
  const u8* bytes;
  u32 rows;
};

// A pattern's tokens are bytes, or one of these.
constexpr u32 LIKE_ONE = 256;
constexpr u32 LIKE_ANY = 257;

// Writes a byte per row: 0 for NULL, 1 for false, 2 for true.
struct LikeArgs {
  Strings strings;
  const u16* pattern;
  u8* output;
  u32 pattern_length;
};

// Writes each row's characters plus one, or 0 for NULL.
struct LengthArgs {
  Strings strings;
  u32* output;
};

constexpr u32 NO_SEPARATOR = 256;

// Gives each row a representative whose `take` characters after the first `skip` are the same or, if there
// is a separator, whose field after the first `skip` is.
struct SliceArgs {
  Strings strings;
  // Filled with ones, and more than there are rows.
  u32* slots;
  u32* representatives;
  u32 slot_count;
  u32 skip;
  u32 take;
  u32 separator;
};
