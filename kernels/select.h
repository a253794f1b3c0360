// Select: an AND/OR tree of tests on codes, in one pass over a relation.
#pragma once
#include "primitives/key.h"

constexpr u32 MAX_OR_DEPTH = 4;

// Tests in a row are ANDed. `OR_BEGIN a OR_NEXT b OR_END` is a OR b.
enum : u32 {
  TEST_RANGE,
  TEST_BITMAP,
  TEST_BLOOM,
  TEST_OR_BEGIN,
  TEST_OR_NEXT,
  TEST_OR_END,
};

// A code is a member if it lies in low..=low+span and, where there are bits, they hold code - low.
// The bounds fit the column's width, which is at most 8.
struct Test {
  Col column;
  const u32* bits;
  u64 low;
  u64 span;
  // A power of two.
  u32 bloom_words;
  u32 kind;
  // Whether the rows that pass are those that are not members.
  u32 inverted;
};

struct SelectArgs {
  const Test* tests;
  Test few[FEW];
  u32 count;
  Mask mask;
};

// Adds each row's word to a bitmap, or to a Bloom filter if `bloom_words` is not 0.
struct KeySetArgs {
  KeyWord key;
  u32* bits;
  // Optional: gains the number of keys that were not there before.
  u64* added;
  u32 bloom_words;
  u32 rows;
};
