// Types and constants of every kernel.
//
// A `.h` file is the contract between host and device: the `device` crate's build turns its
// constants, enums and structs into Rust, so it holds nothing else, one declaration to a line.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned __int128 u128;
typedef int i32;
typedef long long i64;
typedef __int128 i128;

// The row id of an outer join's missing row. Every column reads as NULL there.
constexpr u32 NO_ROW = 0xffffffff;

constexpr u32 BLOCK_THREADS = 256;
// A thread works on several rows at once, so that their loads overlap.
constexpr u32 THREAD_ROWS = 4;
constexpr u32 TILE_ROWS = BLOCK_THREADS * THREAD_ROWS;
// A chunk is the run of rows that one block masks or scans: a multiple of this.
constexpr u32 CHUNK_UNIT = BLOCK_THREADS * 16;

// A list of up to this many tests, steps or the like travels in a kernel's `few`, and its address is then null.
// That spares an allocation and a copy.
constexpr u32 FEW = 8;

// The codes of a column, seen through row ids. Code 0 is NULL.
struct Col {
  const void* codes;
  // Null for the identity.
  const u32* ids;
  // Bytes from one code to the next. With 0, every row has the code `constant`.
  u32 width;
  u32 constant;
};

// One bit per row, with the counts that let `mask_expand` turn the bits into row ids.
struct Mask {
  // Covers whole chunk units. Bits past `rows` are clear.
  u32* words;
  u32* chunk_counts;
  // Zero before the launch.
  u64* total;
  u32 rows;
  u32 chunk_rows;
};

// Bits of a query's fault word.
constexpr u32 FAULT_OVERFLOW = 1;
constexpr u32 FAULT_DIVISION_BY_ZERO = 2;
// The remaining bits up to FAULT_LAST mean what the host says they mean.
constexpr u32 FAULT_FIRST_CUSTOM = 4;
constexpr u32 FAULT_LAST = 64;
