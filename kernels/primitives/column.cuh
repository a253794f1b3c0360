// Reading and writing codes of any width. The branch on the width is uniform, and lies outside the
// loop over a thread's rows so that their loads are in flight together.
#pragma once
#include "primitives/platform.cuh"

template <class T, u32 N, class Out>
DEVICE void load_as(const void* codes, const u32 (&at)[N], Out (&out)[N], u32 stride = 1) {
  FOR_EACH(i, N) out[i] = at[i] == NO_ROW ? 0 : static_cast<const T*>(codes)[(u64)at[i] * stride];
}

template <u32 N>
DEVICE void resolve(const u32* ids, const u32 (&rows)[N], u32 (&at)[N]) {
  FOR_EACH(i, N) at[i] = ids && rows[i] != NO_ROW ? ids[rows[i]] : rows[i];
}

// NO_ROW reads as NULL. Of a 16-byte code this reads the 8 bytes that `codes` points at.
template <u32 N>
DEVICE void load_codes(const Col& column, const u32 (&rows)[N], u64 (&codes)[N]) {
  u32 at[N];
  resolve(column.ids, rows, at);
  switch (column.width) {
    case 0: FOR_EACH(i, N) codes[i] = at[i] == NO_ROW ? 0 : column.constant; break;
    case 1: load_as<u8>(column.codes, at, codes); break;
    case 2: load_as<u16>(column.codes, at, codes); break;
    case 4: load_as<u32>(column.codes, at, codes); break;
    default: load_as<u64>(column.codes, at, codes, column.width / 8);
  }
}

template <u32 N>
DEVICE void load_codes(const Col& column, const u32 (&rows)[N], u128 (&codes)[N]) {
  if (column.width == 16) {
    u32 at[N];
    resolve(column.ids, rows, at);
    load_as<u128>(column.codes, at, codes);
  } else {
    u64 narrow[N];
    load_codes(column, rows, narrow);
    FOR_EACH(i, N) codes[i] = narrow[i];
  }
}

template <class Code>
DEVICE Code code_at(const Col& column, u32 row) {
  const u32 rows[1] = {row};
  Code codes[1];
  load_codes(column, rows, codes);
  return codes[0];
}

template <class T, u32 N, class Code>
DEVICE void store_as(void* out, const u32 (&rows)[N], const Code (&codes)[N]) {
  FOR_EACH(i, N) if (rows[i] != NO_ROW) static_cast<T*>(out)[rows[i]] = (T)codes[i];
}

template <u32 N, class Code>
DEVICE void store_codes(void* out, u32 width, const u32 (&rows)[N], const Code (&codes)[N]) {
  switch (width) {
    case 1: store_as<u8>(out, rows, codes); break;
    case 2: store_as<u16>(out, rows, codes); break;
    case 4: store_as<u32>(out, rows, codes); break;
    case 8: store_as<u64>(out, rows, codes); break;
    default: store_as<u128>(out, rows, codes);
  }
}

// A float's code is its bits, rearranged to sort as an unsigned number. All NaNs share one code.
DEVICE u64 code_of_double(double value) {
  const u64 bits = value != value ? 0x7ff8000000000000 : (u64)__double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

DEVICE double double_of_code(u64 code) {
  return __longlong_as_double((i64)(code >> 63 ? code ^ 1ull << 63 : ~code));
}

DEVICE u32 code_of_float(float value) {
  const u32 bits = value != value ? 0x7fc00000 : __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

DEVICE float float_of_code(u32 code) { return __uint_as_float(code >> 31 ? code ^ 1u << 31 : ~code); }
