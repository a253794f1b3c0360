// A thread per string. Neighbouring entries of a dictionary are neighbours in memory, so a warp's byte
// loads are served from a few cache lines.
#include "strings.h"

#include "primitives/key.cuh"

// `at` is null for NULL.
struct Text {
  const u8* at;
  const u8* end;
};

DEVICE Text text_of(const Strings& strings, u32 row) {
  const bool listed = strings.codes.width == 0 && strings.codes.constant == 0;
  const u64 code = listed ? row : code_at<u64>(strings.codes, row);
  if (code == 0) return {};
  return {strings.bytes + strings.offsets[code - 1], strings.bytes + strings.offsets[code]};
}

DEVICE bool continues_character(u8 byte) { return (byte & 0xc0) == 0x80; }

DEVICE const u8* skip_characters(const u8* at, const u8* end, u32 count) {
  for (; count > 0 && at < end; count--) {
    for (at++; at < end && continues_character(*at);) at++;
  }
  return at;
}

// On a mismatch only the last `%` need take one more character: whatever an earlier one could have
// absorbed instead, this one can.
DEVICE bool is_like(Text text, const u16* token, const u16* last) {
  const u16* retry_token = nullptr;
  const u8 *at = text.at, *retry_at = nullptr;
  while (true) {
    if (token < last && *token == LIKE_ANY) {
      if (++token == last) return true;
      retry_token = token, retry_at = at;
    } else if (at == text.end) {
      return token == last;
    } else if (token < last && (*token == *at || *token == LIKE_ONE)) {
      at = *token++ == LIKE_ONE ? skip_characters(at, text.end, 1) : at + 1;
    } else if (retry_token) {
      token = retry_token;
      const u32 wanted = *token;
      at = skip_characters(retry_at, text.end, 1);
      while (wanted < LIKE_ONE && at < text.end && *at != wanted) at++;
      retry_at = at;
    } else {
      return false;
    }
  }
}

KERNEL(strings_like, LikeArgs, BLOCK_THREADS, 8) {
  const u32 row = own_row(args.strings.rows);
  if (row == NO_ROW) return;
  const Text text = text_of(args.strings, row);
  args.output[row] = text.at ? 1 + is_like(text, args.pattern, args.pattern + args.pattern_length) : 0;
}

KERNEL(strings_length, LengthArgs, BLOCK_THREADS, 8) {
  const u32 row = own_row(args.strings.rows);
  if (row == NO_ROW) return;
  const Text text = text_of(args.strings, row);
  u32 code = text.at != nullptr;
  for (const u8* at = text.at; at < text.end; at++) code += !continues_character(*at);
  args.output[row] = code;
}

DEVICE Text slice_of(const SliceArgs& args, u32 row) {
  const Text text = text_of(args.strings, row);
  if (args.separator != NO_SEPARATOR) {
    Text field = {text.at, text.at};
    for (u32 left = args.skip; left > 0 && field.at < text.end;) left -= *field.at++ == args.separator;
    for (field.end = field.at; field.end < text.end && *field.end != args.separator;) field.end++;
    return field;
  }
  const u8* first = skip_characters(text.at, text.end, args.skip);
  return {first, skip_characters(first, text.end, args.take)};
}

DEVICE bool same_text(Text a, Text b) {
  if (!a.at != !b.at || a.end - a.at != b.end - b.at) return false;
  while (a.at < a.end && *a.at == *b.at) a.at++, b.at++;
  return a.at == a.end;
}

KERNEL(strings_slice_classes, SliceArgs, BLOCK_THREADS, 8) {
  const u32 row = own_row(args.strings.rows);
  if (row == NO_ROW) return;
  const Text slice = slice_of(args, row);
  // FNV-1a.
  u64 hash = 0xcbf29ce484222325;
  for (const u8* at = slice.at; at < slice.end; at++) hash = (hash ^ *at) * 0x100000001b3;
  for (u32 slot = home_slot(mix(hash), args.slot_count);; slot = next_slot(slot, args.slot_count)) {
    const u32 owner = elect(args.slots + slot, row);
    if (owner != row && !same_text(slice, slice_of(args, owner))) continue;
    args.representatives[row] = owner;
    return;
  }
}
