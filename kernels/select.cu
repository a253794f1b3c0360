// A thread owns 16 consecutive rows and a mask of those still alive. It reads codes 16 bytes at a
// time and skips the vectors in which no row is alive, so later tests touch little memory.
#include "select.h"

#include "primitives/key.cuh"
#include "primitives/mask.cuh"

constexpr u32 RUN = 16;

// Buffers are padded, so the last run may be read whole.
template <class T, class Code>
DEVICE void load_run(const void* codes, u32 first, u32 live, Code (&out)[RUN]) {
  constexpr u32 PER_VECTOR = 16 / sizeof(T);
  const Vector* vectors = reinterpret_cast<const Vector*>(static_cast<const T*>(codes) + first);
  FOR_EACH(v, RUN / PER_VECTOR) {
    Vector vector = {};
    if (live >> v * PER_VECTOR & ((1u << PER_VECTOR) - 1)) vector = vectors[v];
    FOR_EACH(i, PER_VECTOR) {
      if constexpr (sizeof(T) == 8) {
        out[v * PER_VECTOR + i] = (u64)vector.words[2 * i + 1] << 32 | vector.words[2 * i];
      } else {
        constexpr u32 PER_WORD = 4 / sizeof(T);
        out[v * PER_VECTOR + i] = (T)(vector.words[i / PER_WORD] >> i % PER_WORD * 8 * sizeof(T));
      }
    }
  }
}

template <class T, class Code>
DEVICE void load_live(const Col& column, u32 first, u32 live, Code (&codes)[RUN]) {
  if (!column.ids) return load_run<T>(column.codes, first, live, codes);
  u32 ids[RUN];
  load_run<u32>(column.ids, first, live, ids);
  FOR_EACH(i, RUN) if (!(live >> i & 1)) ids[i] = NO_ROW;
  load_as<T>(column.codes, ids, codes);
}

template <class Code>
DEVICE u32 members(const Test& test, u32 live, Code (&codes)[RUN]) {
  u32 inside = 0;
  FOR_EACH(i, RUN) {
    codes[i] -= (Code)test.low;
    if (codes[i] <= (Code)test.span) inside |= 1u << i;
  }
  inside &= live;
  if (test.kind == TEST_RANGE || inside == 0) return inside;
  u32 found = 0;
  if (test.kind == TEST_BITMAP) {
    FOR_EACH(i, RUN) {
      const u32 word = inside >> i & 1 ? test.bits[(u32)codes[i] / 32] : 0;
      found |= (word >> (u32)codes[i] % 32 & 1) << i;
    }
  } else {
    FOR_EACH(i, RUN) {
      const u64 hash = mix(codes[i]);
      const u32 word = inside >> i & 1 ? test.bits[bloom_word(hash, test.bloom_words)] : 0;
      if ((~word & bloom_bits(hash)) == 0) found |= 1u << i;
    }
  }
  return found;
}

template <class Code>
DEVICE u32 apply(const Test& test, u32 first, u32 live) {
  const Col& column = test.column;
  Code codes[RUN];
  if (column.width == 1) {
    load_live<u8>(column, first, live, codes);
  } else if (column.width == 2) {
    load_live<u16>(column, first, live, codes);
  } else if (column.width == 4) {
    load_live<u32>(column, first, live, codes);
  } else if (column.width == 0) {
    u32 ids[RUN] = {};
    if (column.ids) load_run<u32>(column.ids, first, live, ids);
    FOR_EACH(i, RUN) codes[i] = ids[i] == NO_ROW ? 0 : column.constant;
  } else if constexpr (sizeof(Code) == 8) {
    load_live<u64>(column, first, live, codes);
  }
  const u32 found = members(test, live, codes);
  return test.inverted ? live & ~found : found;
}

template <class Code>
DEVICE void select_chunk(const SelectArgs& args, BlockScratch& scratch) {
  const Mask& mask = args.mask;
  const u32 end = chunk_end(mask);
  const Test* tests = args.tests ? args.tests : args.few;
  u32 count = 0;
  for (u32 unit = chunk_begin(mask); unit < end; unit += CHUNK_UNIT) {
    const u32 first = unit + threadIdx.x * RUN;
    u32 live = first < end ? (1u << least(end - first, RUN)) - 1 : 0;
    // Stacks of 16-bit masks, one level per open OR: the rows yet to pass it, and those that have.
    u64 waiting = 0, passed = 0;
    for (u32 t = 0; t < args.count; t++) {
      const u32 kind = tests[t].kind;
      if (kind == TEST_OR_BEGIN) {
        waiting = waiting << RUN | live;
        passed <<= RUN;
      } else if (kind == TEST_OR_NEXT) {
        passed |= live;
        waiting &= ~(u64)live;
        live = (u16)waiting;
      } else if (kind == TEST_OR_END) {
        live |= (u16)passed;
        waiting >>= RUN;
        passed >>= RUN;
      } else if (live != 0) {
        const Test test = tests[t];
        live = apply<Code>(test, first, live);
      }
    }
    reinterpret_cast<u16*>(mask.words)[first / RUN] = (u16)live;
    count += __popc(live);
  }
  publish_count(mask, count, scratch);
}

// For tests on codes of up to 4 bytes, which need half the registers.
KERNEL(select_narrow, SelectArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  select_chunk<u32>(args, scratch);
}

KERNEL(select_wide, SelectArgs, BLOCK_THREADS, 2) {
  SHARED(BlockScratch, scratch);
  select_chunk<u64>(args, scratch);
}

KERNEL(key_set_add, KeySetArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS];
  u64 words[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  pack_word(args.key, rows, words);
  u32 added = 0;
  FOR_EACH(i, THREAD_ROWS) {
    if (words[i] == NO_KEY) continue;
    const u64 hash = mix(words[i]);
    u32* at = args.bits + (args.bloom_words ? bloom_word(hash, args.bloom_words) : words[i] / 32);
    const u32 bits = args.bloom_words ? bloom_bits(hash) : 1u << words[i] % 32;
    // Keys often repeat, and a read is far cheaper than a contended atomic.
    if (~load_fresh(at) & bits) added += (~atomicOr(at, bits) & bits) != 0;
  }
  if (!args.added) return;
  added = warp_sum(added);
  if (lane_id() == 0 && added != 0) atomicAdd(args.added, (u64)added);
}
