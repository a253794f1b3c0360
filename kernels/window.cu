#include "window.h"

#include "primitives/key.cuh"

KERNEL(window_run_ends, RunEndArgs, BLOCK_THREADS, 4) {
  const u32 row = own_row(args.keys.rows);
  if (row != NO_ROW) args.ends[row] = row + 1 == args.keys.rows || !wide_equal(args.keys, row, args.keys, row + 1);
}

// The first row of a run, which may lie before the first run or after the last.
DEVICE u32 start_of(const Runs& runs, i64 run, u32 rows) {
  return run <= 0 ? 0 : run >= runs.count ? rows : runs.lasts[run - 1] + 1;
}

DEVICE u32 run_of(const Runs& runs, u32 row) { return runs.numbers ? runs.numbers[row] : 0; }

// The first row of low..high whose key lies at least `distance` on from `own`, in the sort's direction.
DEVICE u32 search_range(const EdgeArgs& args, u64 own, i128 distance, u32 low, u32 high) {
  while (low < high) {
    const u32 middle = low + (high - low) / 2;
    const u64 code = code_at<u64>(args.key, middle);
    const i128 moved = args.descending ? (i128)own - code : (i128)code - own;
    if (code == 0 ? args.nulls_first != 0 : moved < distance) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KERNEL(window_edges, EdgeArgs, BLOCK_THREADS, 4) {
  const u32 row = own_row(args.rows);
  if (row == NO_ROW) return;
  const u32 partition = run_of(args.partitions, row);
  const i64 first = start_of(args.partitions, partition, args.rows);
  const i64 end = start_of(args.partitions, partition + 1, args.rows);
  const u64 own = args.kind == EDGE_RANGE ? code_at<u64>(args.key, row) : 0;
  i64 edge;
  if (args.kind == EDGE_ROWS) {
    edge = row + args.offset + args.is_end;
  } else if (own == 0) {
    const i64 offset = args.kind == EDGE_GROUPS ? args.offset : 0;
    edge = start_of(args.peers, run_of(args.peers, row) + offset + args.is_end, args.rows);
  } else {
    edge = search_range(args, own, (i128)args.offset + args.is_end, (u32)first, (u32)end);
  }
  args.output[row] = (u32)(edge < first ? first : least(edge, end)) + 1;
}

DEVICE u128 state_of(const TreeNode& node) { return join_words(node.low, node.high); }

DEVICE TreeNode node_of(u128 state, u64 count) { return {(u64)state, (u64)(state >> 64), count}; }

// As in a group-by, a minimum is the maximum of complements, and every identity is zero.
DEVICE TreeNode leaf(const Tree& tree, u32 row) {
  const u128 code = code_at<u128>(tree.column, row);
  if (code == 0) return {};
  if (tree.kind == FRAME_SUM_DOUBLE) return {(u64)__double_as_longlong(double_of_code((u64)code)), 0, 1};
  if (tree.kind == FRAME_SUM_FLOAT) return {(u64)__double_as_longlong(float_of_code((u32)code)), 0, 1};
  return node_of(tree.kind == FRAME_MIN ? ~code : code, 1);
}

// Level 0 is the rows themselves.
DEVICE void absorb(TreeNode& total, const Tree& tree, u32 level, u32 index) {
  const TreeNode node = level == 0 ? leaf(tree, index) : tree.levels[level - 1][index];
  const u128 a = state_of(total), b = state_of(node);
  u128 state = a + b;
  if (tree.kind >= FRAME_MIN) {
    state = a < b ? b : a;
  } else if (tree.kind >= FRAME_SUM_DOUBLE) {
    state = (u64)__double_as_longlong(__longlong_as_double((i64)a) + __longlong_as_double((i64)b));
  }
  total = node_of(state, total.count + node.count);
}

KERNEL(window_tree_level, TreeLevelArgs, BLOCK_THREADS, 4) {
  const u32 index = own_row(args.nodes);
  if (index == NO_ROW) return;
  TreeNode total = {};
  FOR_EACH(child, TREE_FANOUT) absorb(total, args.tree, args.level, index * TREE_FANOUT + child);
  args.tree.levels[args.level][index] = total;
}

DEVICE u128 frame_code(const FrameArgs& args, const TreeNode& total) {
  const u32 kind = args.tree.kind;
  if (kind == FRAME_COUNT) return total.count + 1;
  if (total.count == 0) return 0;
  if (kind >= FRAME_MIN) return kind == FRAME_MIN ? ~state_of(total) : state_of(total);
  if (kind != FRAME_SUM) return code_of_double(__longlong_as_double((i64)total.low));
  const u128 code = state_of(total) + total.count * join_words(args.base_low, args.base_high) -
                    join_words(args.output_base_low, args.output_base_high);
  if (code - 1 < join_words(args.max_code_low, args.max_code_high)) return code;
  atomicOr(args.faults, FAULT_OVERFLOW);
  return 0;
}

KERNEL(window_frames, FrameArgs, BLOCK_THREADS, 4) {
  const u32 row[1] = {own_row(args.rows)};
  if (row[0] == NO_ROW) return;
  u32 low = (u32)code_at<u64>(args.starts, row[0]) - 1, high = (u32)code_at<u64>(args.ends, row[0]) - 1;
  TreeNode total = {};
  for (u32 level = 0; low < high; level++, low /= TREE_FANOUT, high /= TREE_FANOUT) {
    while (low < high && low % TREE_FANOUT != 0) absorb(total, args.tree, level, low++);
    while (low < high && high % TREE_FANOUT != 0) absorb(total, args.tree, level, --high);
  }
  const u128 code[1] = {frame_code(args, total)};
  store_codes(args.output, args.output_width, row, code);
}
