// The expression kernels: a thread for each pair of a candidate expression and a document, or a group of
// them. Candidates come in order of size, so the programs of a warp end at about the same time.
#include "primitives/column.cuh"
#include "primitives/scan.cuh"
#include "text/sets.cuh"

// With `hopeful`, a negated keyword counts as true.
template <class Contains>
DEVICE bool run_program(const TextStep* at, bool hopeful, Contains contains) {
  while (true) {
    // One load for both words.
    const u64 step = *reinterpret_cast<const u64*>(at);
    const u32 keyword = (u32)step, control = step >> 32;
    const bool negated = control & STEP_NEGATED;
    const bool value = (negated && hopeful) || contains(keyword) != negated;
    const u32 jump = control & (value ? STEP_IF_TRUE : STEP_IF_FALSE) ? control >> STEP_JUMP_SHIFT : 1;
    if (jump == 0) return value;
    at += jump;
  }
}

KERNEL(text_merge_flags, MergeFlagsArgs, BLOCK_THREADS, 8) {
  const u32 row = own_row(args.rows), words = args.merged.words;
  const u64 code = code_at<u64>(args.codes, row);
  if (code == 0) return;
  for (u32 word = 0; word < words; word++) {
    args.merged.bits[(u64)row * words + word] |= args.documents.bits[(code - 1) * words + word];
  }
}

KERNEL(text_evaluate_flags, EvaluateFlagsArgs, BLOCK_THREADS, 8) {
  const u32 document = own_row(args.count);
  if (document == NO_ROW) return;
  const u32* bits = args.flags.bits + (u64)document * args.flags.words;
  const auto contains = [&](u32 keyword) -> bool { return bits[keyword / 32] >> keyword % 32 & 1; };
  args.output[document] = 1 + run_program(args.program, false, contains);
}

DEVICE u64 grid_thread() { return (u64)blockIdx.x * BLOCK_THREADS + threadIdx.x; }
DEVICE u64 grid_threads() { return (u64)gridDim.x * BLOCK_THREADS; }

// One thread's evaluations.
struct Evaluator {
  const TextEvaluation& all;
  u64 count = 0;

  DEVICE KeywordSet set(u32 group) const { return set_of(all.sets, all.documents, group); }

  DEVICE void evaluate(u32 group, const KeywordSet& found, u32 expression) {
    count++;
    const TextStep* program = all.programs.steps + all.programs.starts[expression];
    const auto contains = [&](u32 keyword) { return found.contains(keyword); };
    if (run_program(program, all.sets.group_size > 1, contains)) append(all.output, group, expression);
  }

  // The whole warp calls.
  DEVICE void finish() const {
    const u64 sum = warp_sum(count);
    if (lane_id() == 0 && sum != 0) atomicAdd(&all.output.counts->evaluations, sum);
  }
};

// A thread keeps its expression for this many groups, which then find the program in the cache.
constexpr u32 GROUPS_PER_TURN = 8;

KERNEL(text_evaluate_all, EvaluateAllArgs, BLOCK_THREADS, 4) {
  Evaluator evaluator{args.evaluation};
  const u64 turns = (u64)args.expression_count * ((args.group_count + GROUPS_PER_TURN - 1) / GROUPS_PER_TURN);
  for (u64 turn = grid_thread(); turn < turns; turn += grid_threads()) {
    const u32 expression = args.expressions[turn % args.expression_count];
    const u32 first = turn / args.expression_count * GROUPS_PER_TURN;
    for (u32 i = first; i < least(first + GROUPS_PER_TURN, args.group_count); i++) {
      evaluator.evaluate(args.first_group + i, evaluator.set(args.first_group + i), expression);
    }
  }
  evaluator.finish();
}

KERNEL(text_evaluate_survivors, EvaluateSurvivorsArgs, BLOCK_THREADS, 4) {
  Evaluator evaluator{args.evaluation};
  for (u64 turn = grid_thread(); turn < args.count * args.parts; turn += grid_threads()) {
    const TextPair survivor = args.survivors[turn / args.parts];
    const u32 group = survivor.group * args.parts + turn % args.parts;
    if (group * args.evaluation.sets.group_size >= args.evaluation.documents.count) continue;
    evaluator.evaluate(group, evaluator.set(group), survivor.item);
  }
  evaluator.finish();
}

// A warp takes one keyword of one document, so its lanes read one list and probe one set.
KERNEL(text_evaluate_filed, EvaluateFiledArgs, BLOCK_THREADS, 6) {
  Evaluator evaluator{args.evaluation};
  for (u64 turn = grid_thread() / WARP_SIZE; turn < args.count; turn += grid_threads() / WARP_SIZE) {
    const TextPair found = args.found[turn];
    const KeywordSet set = evaluator.set(found.group);
    const u32 end = args.index.starts[found.item + 1];
    for (u32 at = args.index.starts[found.item] + lane_id(); at < end; at += WARP_SIZE) {
      evaluator.evaluate(found.group, set, args.index.expressions[at]);
    }
  }
  evaluator.finish();
}
