#include "rows.h"

#include "primitives/key.cuh"
#include "primitives/mask.cuh"

struct ExpandShared {
  BlockScratch scratch;
  u16 offsets[CHUNK_UNIT];
};

// A sparse mask is read this many rows at a time, since each step waits for memory and for three barriers.
constexpr u32 SPAN_ROWS = BLOCK_THREADS * 128;

// Every thread calls. Its bits are those of consecutive rows after `first`, and `at` counts the bits of the threads before.
template <u32 BITS, u32 WORDS>
DEVICE void write_ids(const u32 (&words)[WORDS], u32 first, u32 at, u32 total, u32* ids, ExpandShared& shared) {
  FOR_EACH(w, WORDS) {
    for (u32 bits = words[w]; bits != 0; bits &= bits - 1) {
      shared.offsets[at++] = threadIdx.x * BITS + w * 32 + __ffs(bits) - 1;
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < total; i += BLOCK_THREADS) ids[i] = first + shared.offsets[i];
}

// Ids come out in ascending order, staged in shared memory so that the stores coalesce.
KERNEL(mask_expand, ExpandArgs, BLOCK_THREADS, 4) {
  SHARED(ExpandShared, shared);
  const Mask& mask = args.mask;
  if (mask.chunk_counts[blockIdx.x] == 0) return;
  u32* ids = args.ids + count_before_chunk(mask.chunk_counts, shared.scratch);
  for (u32 span = chunk_begin(mask); span < chunk_end(mask); span += SPAN_ROWS) {
    const u32 end = least(span + SPAN_ROWS, chunk_end(mask)), own = span + threadIdx.x * 128;
    Vector vector = {};
    if (own < end) vector = reinterpret_cast<const Vector*>(mask.words)[own / 128];
    u32 count = 0, total;
    FOR_EACH(w, 4) count += __popc(vector.words[w]);
    const u32 at = block_exclusive_sum(count, total, shared.scratch);
    if (total * (SPAN_ROWS / CHUNK_UNIT) <= end - span) {
      write_ids<128>(vector.words, span, at, total, ids, shared);
      ids += total;
      continue;
    }
    for (u32 first = span; first < end; first += CHUNK_UNIT, ids += total) {
      const u32 bits[1] = {reinterpret_cast<const u16*>(mask.words)[first / 16 + threadIdx.x]};
      const u32 before = block_exclusive_sum(__popc(bits[0]), total, shared.scratch);
      write_ids<16>(bits, first, before, total, ids, shared);
    }
  }
}

KERNEL(counter_send, CounterArgs, 32, 1) {
  if (threadIdx.x < 2) args.to[threadIdx.x] = args.from[threadIdx.x];
}

KERNEL(rows_compose, ComposeArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS], selected[THREAD_ROWS], ids[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  resolve(args.selection, rows, selected);
  FOR_EACH(i, THREAD_ROWS) if (selected[i] != NO_ROW) selected[i] += selected[i] * args.gap + args.first;
  for (u32 v = 0; v < args.count; v++) {
    resolve(args.inputs[v], selected, ids);
    store_as<u32>(args.outputs[v], rows, ids);
  }
}

KERNEL(rows_scatter, ScatterArgs, BLOCK_THREADS, 4) {
  u32 rows[THREAD_ROWS], positions[THREAD_ROWS], values[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  resolve(args.positions, rows, positions);
  FOR_EACH(i, THREAD_ROWS) values[i] = 1;
  if (args.values) load_as<u32>(args.values, rows, values);
  store_codes(args.output, args.values ? 4 : 1, positions, values);
}

template <class Code>
DEVICE void recode_rows(const Recode& recode, const u32 (&rows)[THREAD_ROWS]) {
  Code codes[THREAD_ROWS];
  load_codes(recode.column, rows, codes);
  const Code shift = (Code)join_words(recode.shift_low, recode.shift_high);
  FOR_EACH(i, THREAD_ROWS) {
    if (codes[i] != 0) codes[i] = recode.table ? recode.table[(u32)codes[i]] : codes[i] + shift;
  }
  store_codes(recode.output, recode.output_width, rows, codes);
}

// Neighbouring blocks take the same tile of different columns, which share their row ids.
KERNEL(rows_recode, RecodeArgs, BLOCK_THREADS, 4) {
  const Recode& recode = args.recodes[blockIdx.x % args.count];
  u32 rows[THREAD_ROWS];
  tile_rows(blockIdx.x / args.count * TILE_ROWS, args.rows, rows);
  if (recode.column.width == 16 || recode.output_width == 16) {
    recode_rows<u128>(recode, rows);
  } else {
    recode_rows<u64>(recode, rows);
  }
}

KERNEL(rows_pack, PackArgs, BLOCK_THREADS, 4) {
  u32 positions[THREAD_ROWS], rows[THREAD_ROWS];
  u64 words[THREAD_ROWS];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, positions);
  resolve(args.selection, positions, rows);
  FOR_EACH(i, THREAD_ROWS) if (rows[i] != NO_ROW) rows[i] *= args.step;
  pack_word(args.key, rows, words);
  FOR_EACH(i, THREAD_ROWS) {
    if (args.prefixes && rows[i] != NO_ROW) words[i] += (u64)args.prefixes[positions[i]] << args.prefix_shift;
  }
  store_codes(args.output, args.output_width, positions, words);
}

// The total is exact in 64 bits. The host runs `prefix_write` only if it fits a row id.
KERNEL(prefix_count, PrefixArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  const u32 end = chunk_end(args.chunks);
  u64 sum = 0;
  for (u32 first = chunk_begin(args.chunks); first < end; first += TILE_ROWS) {
    u32 rows[THREAD_ROWS];
    u64 counts[THREAD_ROWS];
    tile_rows(first, end, rows);
    load_codes(args.counts, rows, counts);
    FOR_EACH(i, THREAD_ROWS) sum += counts[i];
  }
  publish_count(args.chunks, sum, scratch);
}

KERNEL(prefix_write, PrefixArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  const u32 end = chunk_end(args.chunks);
  u32 before = count_before_chunk(args.chunks.chunk_counts, scratch);
  for (u32 first = chunk_begin(args.chunks); first < end; first += TILE_ROWS) {
    u32 rows[THREAD_ROWS], offsets[THREAD_ROWS], sum = 0, total;
    u64 counts[THREAD_ROWS];
    FOR_EACH(i, THREAD_ROWS) {
      const u32 row = first + threadIdx.x * THREAD_ROWS + i;
      rows[i] = row < end ? row : NO_ROW;
    }
    load_codes(args.counts, rows, counts);
    FOR_EACH(i, THREAD_ROWS) offsets[i] = sum, sum += (u32)counts[i];
    const u32 start = before + block_exclusive_sum(sum, total, scratch);
    FOR_EACH(i, THREAD_ROWS) offsets[i] += start;
    store_as<u32>(args.output, rows, offsets);
    before += total;
  }
}
