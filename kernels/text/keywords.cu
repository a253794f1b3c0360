// The keyword kernels. A thread walks the automaton over a fixed chunk of the one buffer, whatever
// documents lie in it, so a long document costs no more than many short ones.
#include "text/sets.cuh"

// The next state, with HAS_OUTPUT.
DEVICE u32 advance(const TextAutomaton& automaton, u32 state, u32 byte, u32 byte_class) {
  while (state >= automaton.dense_states) {
    const TextState* own = automaton.states + state;
    for (u32 child = own[0].first_child; child < own[1].first_child; child++) {
      if (automaton.labels[child] != byte) continue;
      return automaton.states[child].output == NO_KEYWORD ? child : child | HAS_OUTPUT;
    }
    state = own->failure;
  }
  return automaton.dense[state * automaton.class_count + byte_class];
}

// Whether the character that starts at `at` belongs to a word.
DEVICE bool in_word(const TextAutomaton& automaton, const u8* at) {
  u32 point = *at;
  if (!automaton.word_characters) return point > ' ';
  if (point >= 0x80) {
    const u32 bytes = __clz(~point << 24);
    point &= 0x7f >> bytes;
    for (u32 i = 1; i < bytes; i++) point = point << 6 | (at[i] & 0x3f);
  }
  return automaton.word_characters[point / 32] >> point % 32 & 1;
}

DEVICE bool follows_word(const TextScan& scan, u64 start) {
  if (start == 0) return false;
  const u8* before = scan.documents.text + start - 1;
  while ((*before & 0xc0) == 0x80) before--;
  return in_word(scan.automaton, before);
}

// Calls `found(keyword)` for the outputs of `state` that lie between boundaries if they end at `end`.
template <class Found>
DEVICE void report(const TextScan& scan, u32 state, u64 end, Found found) {
  const bool word_goes_on = in_word(scan.automaton, scan.documents.text + end);
  for (u32 id = scan.automaton.states[state].output; id != NO_KEYWORD;) {
    const TextKeyword keyword = scan.automaton.keywords[id];
    const bool is_inside = (keyword.checks & CHECK_RIGHT && word_goes_on) ||
                           (keyword.checks & CHECK_LEFT && follows_word(scan, end - keyword.length));
    if (!is_inside) found(id);
    id = keyword.next;
  }
}

DEVICE u32 document_at(const TextDocuments& documents, u64 position) {
  u32 low = 0;
  for (u32 high = documents.count; high - low > 1;) {
    const u32 middle = low + (high - low) / 2;
    (documents.starts[middle] <= position ? low : high) = middle;
  }
  return low;
}

struct ByteClasses {
  u8 of[256];
};

// Calls `found(document, keyword)` for each occurrence in this thread's chunk. The whole block calls.
template <class Found>
DEVICE void scan_chunk(const TextScan& scan, ByteClasses& classes, Found found) {
  static_assert(BLOCK_THREADS == sizeof(ByteClasses));
  classes.of[threadIdx.x] = scan.automaton.classes[threadIdx.x];
  __syncthreads();

  const u64 first = ((u64)blockIdx.x * BLOCK_THREADS + threadIdx.x) * scan.chunk_bytes;
  if (first >= scan.documents.bytes) return;
  const u32 overlap = least<u64>(first, scan.overlap_bytes);
  const u32 length = overlap + least<u64>(scan.chunk_bytes, scan.documents.bytes - first);
  const u64 begin = first - overlap;
  u32 document = document_at(scan.documents, begin), state = 0;
  Vector bytes = {};
  for (u32 at = 0; at < length; at++) {
    if (at % 16 == 0) bytes = *reinterpret_cast<const Vector*>(scan.documents.text + begin + at);
    const u32 byte = bytes.words[0] & 0xff;
    // Shifting keeps the vector in registers, where an index would move it to local memory.
    FOR_EACH(i, 3) bytes.words[i] = bytes.words[i] >> 8 | bytes.words[i + 1] << 24;
    bytes.words[3] >>= 8;

    document += byte == DOCUMENT_END;
    state = advance(scan.automaton, state, byte, classes.of[byte]);
    if (state & HAS_OUTPUT) {
      state ^= HAS_OUTPUT;
      if (at >= overlap) report(scan, state, begin + at + 1, [&](u32 keyword) { found(document, keyword); });
    }
  }
}

KERNEL(text_flag_keywords, FlagKeywordsArgs, BLOCK_THREADS, 6) {
  SHARED(ByteClasses, classes);
  scan_chunk(args.scan, classes, [&](u32 document, u32 keyword) {
    atomicOr(args.flags.bits + (u64)document * args.flags.words + keyword / 32, 1u << keyword % 32);
  });
}

KERNEL(text_collect_keywords, CollectKeywordsArgs, BLOCK_THREADS, 4) {
  SHARED(ByteClasses, classes);
  scan_chunk(args.scan, classes, [&](u32 document, u32 keyword) {
    const u32 group = document / args.sets.group_size;
    const Insertion insertion = set_of(args.sets, args.scan.documents, group).insert(keyword);
    if (insertion == Insertion::Crowded) args.output.counts->crowded = 1;
    if (insertion != Insertion::Added || !args.index.starts) return;
    if (args.index.starts[keyword] < args.index.starts[keyword + 1]) append(args.output, group, keyword);
  });
}
