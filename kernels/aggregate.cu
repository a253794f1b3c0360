#include "aggregate.h"

#include "primitives/key.cuh"
#include "primitives/mask.cuh"

constexpr u32 N = THREAD_ROWS;

KERNEL(aggregate_initialise, GroupTable, BLOCK_THREADS, 4) {
  const u64 words = (u64)args.slots * args.stride, step = (u64)gridDim.x * BLOCK_THREADS;
  u64 at = (u64)blockIdx.x * BLOCK_THREADS + threadIdx.x;
  const u32 advance = (u32)(step % args.stride);
  for (u32 word = (u32)(at % args.stride); at < words; at += step) {
    args.entries[at] = args.hashed && word == 0 ? NO_KEY : 0;
    word += advance;
    if (word >= args.stride) word -= args.stride;
  }
}

// An entry of the table in global memory.
struct GlobalEntry {
  u64* words;

  DEVICE u64* at(u32 word) const { return words + word; }
  DEVICE void add(u32 word, u64 value) const { atomicAdd(at(word), value); }
};

// An entry in shared memory, which is laid out word by word so that entries spread over the banks.
struct LocalEntry {
  u32 entry, entries;

  DEVICE u64* at(u32 word) const { return dynamic_shared<u64>() + word * entries + entry; }

  // Shared memory has no 64-bit add but a compare-and-swap loop, so this adds by halves.
  DEVICE void add(u32 word, u64 value) const {
    u32* halves = reinterpret_cast<u32*>(at(word));
    const u32 low = (u32)value;
    const u32 high = (u32)(value >> 32) + (atomicAdd(halves, low) + low < low);
    if (high != 0) atomicAdd(halves + 1, high);
  }
};

// Adds to the three-word number at `word`, from its word `first` up.
template <class Entry>
DEVICE void add_carrying(const Entry& entry, u32 word, u32 first, u64 value) {
  for (u32 w = first; w < 3 && value != 0; w++) value = atomicAdd(entry.at(word + w), value) + value < value;
}

// Merges word `part` of a state, given as the state would hold it.
template <class Entry>
DEVICE void merge(const Entry& entry, u32 kind, u32 word, u32 part, u64 value) {
  if (kind == STATE_SUM) {
    entry.add(word, value);
  } else if (kind == STATE_SUM_CARRIED) {
    add_carrying(entry, word, part, value);
  } else if (kind == STATE_SUM_DOUBLE || kind == STATE_SUM_FLOAT) {
    atomicAdd(reinterpret_cast<double*>(entry.at(word)), __longlong_as_double((i64)value));
  } else if (kind != STATE_NONE && value > *entry.at(word)) {
    atomicMax(entry.at(word), value);
  }
}

// A code that is not NULL, as a state of that one row would hold it.
DEVICE u64 as_state(u32 kind, u64 code) {
  if (kind == STATE_SUM_DOUBLE) return (u64)__double_as_longlong(double_of_code(code));
  if (kind == STATE_SUM_FLOAT) return (u64)__double_as_longlong(float_of_code((u32)code));
  return kind == STATE_MIN ? ~code : code;
}

template <class Entry, class Code>
DEVICE void update(const Entry& entry, const State& state, Code code) {
  if (code == 0) {
    if (state.nulls_word != NO_WORD) entry.add(state.nulls_word, 1);
    return;
  }
  merge(entry, state.kind, state.word, 0, as_state(state.kind, (u64)code));
  if constexpr (sizeof(Code) == 16) merge(entry, state.kind, state.word, 1, (u64)(code >> 64));
}

DEVICE void find_slots(const InsertArgs& args, const u32 (&rows)[N], u32 (&slots)[N]) {
  const GroupTable& table = args.table;
  u64 words[N];
  load_keys(args.key, rows, words);
  FOR_EACH(i, N) {
    slots[i] = (u32)words[i];
    if (!table.hashed || words[i] == NO_KEY) continue;
    slots[i] = claim_slot(args.key, words[i], rows[i], table.entries, table.slots, table.stride, args.probe_limit);
    if (slots[i] == NO_ROW) *args.full = 1;
  }
}

DEVICE const State& state_of(const InsertArgs& args, u32 s) { return (args.states ? args.states : args.few)[s]; }

DEVICE GlobalEntry global_entry(const GroupTable& table, u32 slot) {
  return {table.entries + (u64)slot * table.stride};
}

// After the local words come the slots that the cache's entries stand for.
DEVICE u32* cache_tags(const InsertArgs& args) {
  return reinterpret_cast<u32*>(dynamic_shared<u64>() + args.table.stride * args.local_entries);
}

// `misses` counts this thread's misses in a row: with many groups it soon stops probing past the first.
DEVICE u32 local_entry_of(const InsertArgs& args, u32 slot, u32& misses) {
  if (slot == NO_ROW || args.local == LOCAL_NONE) return NO_ROW;
  if (args.local == LOCAL_ALL) return slot * args.copies + (threadIdx.x & (args.copies - 1));
  u32* tags = cache_tags(args);
  u32 entry = slot * 0x9e3779b1 >> 16;
  for (u32 probes = misses < 8 ? 4 : 1; probes > 0; probes--, entry++) {
    entry &= args.local_entries - 1;
    u32 tag = tags[entry];
    if (tag == NO_ROW) tag = atomicCAS(tags + entry, NO_ROW, slot);
    if (tag == NO_ROW || tag == slot) return misses = 0, entry;
  }
  return misses++, NO_ROW;
}

template <class Code>
DEVICE void update_rows(const InsertArgs& args, const State& state, const u32 (&rows)[N], const u32 (&slots)[N],
                        const u32 (&locals)[N]) {
  Code codes[N];
  load_codes(state.column, rows, codes);
  FOR_EACH(i, N) {
    if (locals[i] != NO_ROW) {
      update(LocalEntry{locals[i], args.local_entries}, state, codes[i]);
    } else if (slots[i] != NO_ROW) {
      update(global_entry(args.table, slots[i]), state, codes[i]);
    }
  }
}

// Tables often keep a group's rows together, as the lines of a receipt are, and atomics on one address
// take turns. So a run of neighbouring lanes with the same slot leaves its update to the last of them.
struct Runs {
  // A byte for each of a thread's rows: the lanes of its run so far, itself included.
  u32 lengths;

  DEVICE u32 length(u32 i) const { return lengths >> 8 * i & 0xff; }
};

// Every lane calls this. If runs are common, it clears the slots of all but their last lanes.
DEVICE bool find_runs(u32 (&slots)[N], Runs& runs) {
  u32 starts[N], count = 0;
  FOR_EACH(i, N) {
    starts[i] = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, slots[i], 1) != slots[i]) | 1;
    count += __popc(starts[i]);
  }
  if (count > N * WARP_SIZE * 3 / 4) return false;
  runs.lengths = 0;
  FOR_EACH(i, N) {
    runs.lengths |= (__clz(starts[i] << (WARP_SIZE - 1 - lane_id())) + 1) << 8 * i;
    if (lane_id() != WARP_SIZE - 1 && !(starts[i] >> lane_id() & 2)) slots[i] = NO_ROW;
  }
  return true;
}

DEVICE u64 combined(u32 kind, u64 a, u64 b) {
  if (kind == STATE_SUM) return a + b;
  if (kind == STATE_MAX || kind == STATE_MIN) return a > b ? a : b;
  return (u64)__double_as_longlong(__longlong_as_double((i64)a) + __longlong_as_double((i64)b));
}

template <class Entry>
DEVICE void update_run(const Entry& entry, const State& state, u64 value, u32 nulls) {
  if (nulls != 0 && state.nulls_word != NO_WORD) entry.add(state.nulls_word, nulls);
  if (value != 0) merge(entry, state.kind, state.word, 0, value);
}

// Every lane calls this.
DEVICE void update_runs(const InsertArgs& args, const State& state, const u32 (&rows)[N], const u32 (&slots)[N],
                        const u32 (&locals)[N], Runs runs) {
  u64 codes[N];
  load_codes(state.column, rows, codes);
  FOR_EACH(i, N) {
    const u32 null_lanes = __ballot_sync(ALL_LANES, codes[i] == 0) << (WARP_SIZE - 1 - lane_id());
    const u32 nulls = __popc(null_lanes >> (WARP_SIZE - runs.length(i)));
    u64 value = codes[i] == 0 ? 0 : as_state(state.kind, codes[i]);
    for (u32 distance = 1; distance < WARP_SIZE && state.kind != STATE_NONE; distance *= 2) {
      const u64 earlier = __shfl_up_sync(ALL_LANES, value, distance);
      if (distance < runs.length(i)) value = combined(state.kind, value, earlier);
    }
    if (locals[i] != NO_ROW) {
      update_run(LocalEntry{locals[i], args.local_entries}, state, value, nulls);
    } else if (slots[i] != NO_ROW) {
      update_run(global_entry(args.table, slots[i]), state, value, nulls);
    }
  }
}

DEVICE void flush_local(const InsertArgs& args) {
  const GroupTable& table = args.table;
  for (u32 e = threadIdx.x; e < args.local_entries; e += AGGREGATE_THREADS) {
    const LocalEntry local = {e, args.local_entries};
    const u64 count = *local.at(table.count_word);
    if (count == 0) continue;
    const GlobalEntry global = global_entry(table, args.local == LOCAL_ALL ? e / args.copies : cache_tags(args)[e]);
    global.add(table.count_word, count);
    for (u32 s = 0; s < args.state_count; s++) {
      const State& state = state_of(args, s);
      const u64 nulls = state.nulls_word == NO_WORD ? 0 : *local.at(state.nulls_word);
      if (nulls != 0) global.add(state.nulls_word, nulls);
      const u32 parts = state.kind == STATE_SUM_CARRIED ? 3 : state.kind != STATE_NONE;
      for (u32 part = 0; part < parts; part++) merge(global, state.kind, state.word, part, *local.at(state.word + part));
    }
  }
}

KERNEL(aggregate_insert, InsertArgs, AGGREGATE_THREADS, 2) {
  const GroupTable& table = args.table;
  for (u32 w = threadIdx.x; w < table.stride * args.local_entries; w += AGGREGATE_THREADS) dynamic_shared<u64>()[w] = 0;
  if (args.local == LOCAL_CACHE) {
    for (u32 e = threadIdx.x; e < args.local_entries; e += AGGREGATE_THREADS) cache_tags(args)[e] = NO_ROW;
  }
  __syncthreads();

  u32 misses = 0;
  constexpr u32 TILE = AGGREGATE_THREADS * N;
  for (u32 first = blockIdx.x * TILE; first < args.rows; first += gridDim.x * TILE) {
    if (args.probe_limit < table.slots && __ballot_sync(ALL_LANES, load_fresh(args.full))) break;
    u32 rows[N], slots[N], locals[N];
    tile_rows(first, args.rows, rows);
    find_slots(args, rows, slots);
    // A hashed table of keys alone is complete once they are in.
    if (table.count_word == table.stride) continue;
    if (args.marks_only) {
      FOR_EACH(i, N) if (slots[i] != NO_ROW && table.entries[slots[i]] == 0) table.entries[slots[i]] = 1;
      continue;
    }
    Runs runs = {0x01010101};
    const bool has_runs = args.combines && find_runs(slots, runs);
    FOR_EACH(i, N) {
      locals[i] = local_entry_of(args, slots[i], misses);
      if (locals[i] != NO_ROW) {
        atomicAdd(reinterpret_cast<u32*>(LocalEntry{locals[i], args.local_entries}.at(table.count_word)), runs.length(i));
      } else if (slots[i] != NO_ROW) {
        global_entry(table, slots[i]).add(table.count_word, runs.length(i));
      }
    }
    for (u32 s = 0; s < args.state_count; s++) {
      const State state = state_of(args, s);
      if (has_runs) {
        update_runs(args, state, rows, slots, locals, runs);
      } else if (state.column.width == 16) {
        update_rows<u128>(args, state, rows, slots, locals);
      } else {
        update_rows<u64>(args, state, rows, slots, locals);
      }
    }
  }
  __syncthreads();
  flush_local(args);
}

DEVICE u64 read_guarded(const u64* at) {
  interleave();
  return *const_cast<const volatile u64*>(at);
}

DEVICE void write_guarded(u64* at, u64 value) {
  interleave();
  *const_cast<volatile u64*>(at) = value;
}

// The high word is read first and written last. So even without the lock, a value that does not beat
// the pair read here does not beat the true maximum.
DEVICE bool beats(u128 value, const u64* at) {
  const u64 high = read_guarded(at + 1);
  __threadfence();
  return value > join_words(read_guarded(at), high);
}

DEVICE u128 as_wide_state(u32 kind, u128 code) { return kind == STATE_MIN_WIDE ? ~code : code; }

// The caller holds the entry's lock, and the code is not NULL.
DEVICE void update_locked(u64* at, u32 kind, u128 code) {
  if (kind == STATE_MAX_WIDE || kind == STATE_MIN_WIDE) {
    const u128 value = as_wide_state(kind, code);
    if (!beats(value, at)) return;
    write_guarded(at, (u64)value);
    __threadfence();
    write_guarded(at + 1, (u64)(value >> 64));
    return;
  }
  const u64 old = read_guarded(at), value = as_state(kind, (u64)code);
  if (kind == STATE_SUM) {
    write_guarded(at, old + value);
  } else if (kind == STATE_SUM_CARRIED) {
    const u128 sum = join_words(old, read_guarded(at + 1)) + code;
    write_guarded(at, (u64)sum);
    write_guarded(at + 1, (u64)(sum >> 64));
    if (sum < code) write_guarded(at + 2, read_guarded(at + 2) + 1);
  } else if (kind == STATE_SUM_DOUBLE || kind == STATE_SUM_FLOAT) {
    write_guarded(at, (u64)__double_as_longlong(__longlong_as_double((i64)old) + __longlong_as_double((i64)value)));
  } else if (value > old) {
    write_guarded(at, value);
  }
}

// Lanes of one warp may wait for each other here, which needs independent thread scheduling.
template <class Body>
DEVICE void with_lock(u64* word, Body body) {
  u32* lock = reinterpret_cast<u32*>(word);
  for (bool done = false; !done; spin()) {
    if (load_fresh(lock) != 0 || atomicCAS(lock, 0u, 1u) != 0) continue;
    __threadfence();
    body();
    __threadfence();
    atomicExch(lock, 0u);
    done = true;
  }
}

// For states too wide for an atomic.
KERNEL(aggregate_insert_locked, InsertArgs, AGGREGATE_THREADS, 1) {
  constexpr u32 TILE = AGGREGATE_THREADS * N;
  for (u32 first = blockIdx.x * TILE; first < args.rows && !load_fresh(args.full); first += gridDim.x * TILE) {
    u32 rows[N], slots[N];
    tile_rows(first, args.rows, rows);
    find_slots(args, rows, slots);
    for (u32 i = 0; i < N; i++) {
      if (slots[i] == NO_ROW) continue;
      const GlobalEntry entry = global_entry(args.table, slots[i]);
      entry.add(args.table.count_word, 1);
      for (u32 s = 0; s < args.state_count; s++) {
        const State state = state_of(args, s);
        const u32 row[1] = {rows[i]};
        u128 code[1];
        load_codes(state.column, row, code);
        const bool wide = state.kind >= STATE_MAX_WIDE;
        if (code[0] == 0 || state.kind == STATE_NONE || !(wide || args.lock_all)) {
          update(entry, state, code[0]);
        } else if (!wide || beats(as_wide_state(state.kind, code[0]), entry.at(state.word))) {
          with_lock(entry.at(args.lock_word), [&] { update_locked(entry.at(state.word), state.kind, code[0]); });
        }
      }
    }
  }
}

KERNEL(aggregate_scan, GroupScanArgs, BLOCK_THREADS, 4) {
  SHARED(BlockScratch, scratch);
  const GroupTable& table = args.table;
  u64 most = 0;
  mask_rows(args.mask, scratch, [&](const u32(&slots)[N], bool(&keep)[N]) {
    u64 words[N];
    const bool counted = table.count_word < table.stride;
    load_as<u64>(table.entries + (counted ? table.count_word : 0), slots, words, table.stride);
    FOR_EACH(i, N) {
      keep[i] = words[i] != (counted ? 0 : NO_KEY);
      if (counted && words[i] > most) most = words[i];
    }
  });
  FOR_EACH(step, 5) {
    const u64 other = __shfl_xor_sync(ALL_LANES, most, 1 << step);
    if (other > most) most = other;
  }
  if (lane_id() == 0 && most > *args.most_rows) atomicMax(args.most_rows, most);
}

// The sum of the codes, plus count * base, minus the output's base: in 192 bits, so that it is exact
// whatever the order of addition was. 0 if that is no code of the output.
DEVICE u128 code_of_sum(const GroupResult& result, const u64* state, u64 count) {
  u128 low = join_words(state[0], result.words > 1 ? state[1] : 0);
  u64 top = result.words > 1 ? state[2] : 0;
  auto add = [&](u128 term, u64 term_top) { low += term, top += term_top + (low < term); };
  const u128 upper = (u128)result.base_high * count;
  add((u128)result.base_low * count, result.base_high >> 63 ? 0 - count : 0);
  add(upper << 64, (u64)(upper >> 64));
  const u128 minus_base = 0 - join_words(result.output_base_low, result.output_base_high);
  add(minus_base, minus_base >> 127 ? ALL_ONES : 0);
  return top == 0 && low <= join_words(result.a, result.b) ? low : 0;
}

DEVICE u128 result_code(const GroupResultArgs& args, const GroupResult& result, u32 slot) {
  const u64* entry = global_entry(args.table, slot).words;
  if (result.kind == RESULT_KEY) return (args.table.hashed ? entry[0] : slot) / result.a % result.b;
  if (result.kind == RESULT_ROW) return (u32)entry[0];
  const u64 count = entry[args.table.count_word] - (result.nulls_word == NO_WORD ? 0 : entry[result.nulls_word]);
  if (result.kind == RESULT_COUNT) return count + 1;
  if (count == 0) return 0;
  const u64* state = entry + result.word;
  if (result.kind == RESULT_SUM_DOUBLE) return code_of_double(__longlong_as_double((i64)state[0]));
  if (result.kind == RESULT_SUM) {
    const u128 code = code_of_sum(result, state, count);
    if (code == 0) atomicOr(args.faults, FAULT_OVERFLOW);
    return code;
  }
  // The store cuts a narrow minimum's complement down to its width.
  const u128 extreme = join_words(state[0], result.words > 1 ? state[1] : 0);
  return result.kind == RESULT_MIN ? ~extreme : extreme;
}

KERNEL(aggregate_results, GroupResultArgs, BLOCK_THREADS, 4) {
  u32 group[1], slot[1];
  tile_rows(blockIdx.x * BLOCK_THREADS, args.groups, group);
  resolve(args.slots, group, slot);
  if (group[0] == NO_ROW) return;
  for (u32 r = 0; r < args.result_count; r++) {
    const GroupResult& result = (args.results ? args.results : args.few)[r];
    const u128 code[1] = {result_code(args, result, slot[0])};
    store_codes(result.output, result.output_width, group, code);
  }
}
