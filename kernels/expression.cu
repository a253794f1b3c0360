// A fault travels with its value, as NULL does, and is raised only if it reaches the result. So both
// sides of a CASE are computed without divergence, and only the rows that take a side can fail on it.
#include "expression.h"

#include "primitives/column.cuh"

constexpr u32 N = THREAD_ROWS;
constexpr u32 IS_NULL = 128;
constexpr u32 FAULTS = IS_NULL - 1;

// A program's value ranges choose the narrowest of these that none of its steps can overflow.
template <class Int>
struct Lanes;
template <>
struct Lanes<i32> {
  typedef u32 Unsigned;
  typedef u64 Code;
};
template <>
struct Lanes<i64> {
  typedef u64 Unsigned;
  typedef u64 Code;
};
template <>
struct Lanes<i128> {
  typedef u128 Unsigned;
  typedef u128 Code;
};

template <class Int>
struct Value {
  Int of[N];
  // A byte per row: IS_NULL and fault bits. Where one is set, `of` is arbitrary.
  u32 states;

  DEVICE u32 state(u32 i) const { return states >> 8 * i & 0xff; }
  DEVICE void flag(u32 i, u32 bits) { states |= bits << 8 * i; }
  DEVICE void fail_if(u32 i, bool failed, u32 fault) { flag(i, failed && state(i) == 0 ? fault : 0); }
  DEVICE void set(u32 i, Int value, u32 bits) { of[i] = value, states = (states & ~(0xffu << 8 * i)) | bits << 8 * i; }
  DEVICE bool is(u32 i, bool truth) const { return state(i) == 0 && (of[i] != 0) == truth; }
  DEVICE double real(u32 i) const { return __longlong_as_double((i64)of[i]); }
  DEVICE void set_real(u32 i, double value) { of[i] = (Int)__double_as_longlong(value); }
};

template <class Int>
DEVICE void push(const Step& step, Int constant, const u32 (&rows)[N], Value<Int>& out) {
  typedef typename Lanes<Int>::Code Code;
  out.states = step.op == OP_NULL ? IS_NULL * 0x01010101 : 0;
  if (step.op >= OP_CONSTANT) {
    FOR_EACH(i, N) out.of[i] = constant;
    return;
  }
  Code codes[N];
  load_codes(step.column, rows, codes);
  if (step.table.width != 0) {
    u32 entries[N];
    FOR_EACH(i, N) entries[i] = (u32)codes[i];
    load_codes(step.table, entries, codes);
  }
  FOR_EACH(i, N) out.flag(i, codes[i] == 0 ? IS_NULL : 0);
  if (step.op == OP_LOAD) {
    FOR_EACH(i, N) out.of[i] = (Int)(codes[i] + (Code)constant);
  } else if constexpr (sizeof(Int) >= 8) {
    FOR_EACH(i, N) {
      out.set_real(i, step.op == OP_LOAD_DOUBLE ? double_of_code((u64)codes[i]) : float_of_code((u32)codes[i]));
    }
  }
}

template <class Int>
DEVICE typename Lanes<Int>::Unsigned magnitude(Int value) {
  typedef typename Lanes<Int>::Unsigned Unsigned;
  return value < 0 ? 0 - (Unsigned)value : (Unsigned)value;
}

template <class Int>
DEVICE Int with_sign(typename Lanes<Int>::Unsigned size, bool negative) {
  return (Int)(negative ? 0 - size : size);
}

// The first `bits` bits of a quotient, with the last one set if any were dropped. Rounding that to two bits fewer
// gives what rounding the whole quotient would.
DEVICE double leading_bits(u128 dividend, u128 divisor, u32 bits) {
  if (dividend == 0) return 0;
  u128 quotient = dividend / divisor, rest = dividend - quotient * divisor;
  i64 exponent = 0;
  for (; quotient >> (bits - 1) == 0; exponent--) {
    rest *= 2;
    quotient *= 2;
    if (rest >= divisor) rest -= divisor, quotient++;
  }
  for (; quotient >> bits != 0; exponent++) rest |= quotient & 1, quotient /= 2;
  return (double)((u64)quotient | (rest != 0)) * __longlong_as_double((1023 + exponent) << 52);
}

DEVICE double nearest(i128 digits, u128 unit, bool single) {
  const u128 size = magnitude(digits);
  // As `one_division_is_nearest` in the `operators` crate, for the scales that both kinds of float allow.
  const bool is_short = size <= 1ull << 53 && unit <= 1000000000000ull;
  const double value = is_short ? (double)(u64)size / (double)(u64)unit : leading_bits(size, unit, single ? 26 : 55);
  return (digits < 0 ? -1 : 1) * (single ? (float)value : value);
}

template <class Int>
DEVICE void unary_float(u32 op, Int constant, Value<Int>& a) {
  if constexpr (sizeof(Int) == 16) {
    if (op == OP_NEAREST_DOUBLE || op == OP_NEAREST_SINGLE) {
      FOR_EACH(i, N) a.set_real(i, nearest(a.of[i], constant, op == OP_NEAREST_SINGLE));
    }
  }
  switch (op) {
    case OP_TO_DOUBLE: FOR_EACH(i, N) a.set_real(i, (double)a.of[i]); break;
    case OP_FROM_DOUBLE:
      FOR_EACH(i, N) {
        const bool fits = fabs(a.real(i)) <= __longlong_as_double((i64)constant);
        a.fail_if(i, !fits, FAULT_OVERFLOW);
        a.of[i] = fits ? (Int)a.real(i) : 0;
      }
      break;
    case OP_TO_SINGLE: FOR_EACH(i, N) a.set_real(i, (float)a.real(i)); break;
    // Adding zero folds -0.0 into 0.0.
    case OP_FLOAT_ORDER: FOR_EACH(i, N) a.of[i] = (i64)(code_of_double(a.real(i) + 0.0) ^ 1ull << 63); break;
    case OP_FLOAT_NEGATE: FOR_EACH(i, N) a.set_real(i, -a.real(i)); break;
    case OP_FLOAT_ABS: FOR_EACH(i, N) a.set_real(i, fabs(a.real(i))); break;
    case OP_FLOAT_SQRT: FOR_EACH(i, N) a.set_real(i, sqrt(a.real(i))); break;
    case OP_FLOAT_FLOOR: FOR_EACH(i, N) a.set_real(i, floor(a.real(i))); break;
    case OP_FLOAT_CEIL: FOR_EACH(i, N) a.set_real(i, ceil(a.real(i))); break;
    case OP_FLOAT_ROUND_AWAY: FOR_EACH(i, N) a.set_real(i, round(a.real(i))); break;
    case OP_FLOAT_ROUND_EVEN: FOR_EACH(i, N) a.set_real(i, rint(a.real(i))); break;
  }
}

constexpr i64 DAYS_PER_ERA = 146097, EPOCH = 719468;

DEVICE i64 floor_divide(i64 value, i64 divisor) { return (value < 0 ? value - (divisor - 1) : value) / divisor; }

DEVICE i64 month_of_day(i64 since_1970) {
  const i64 era = floor_divide(since_1970 + EPOCH, DAYS_PER_ERA);
  const u32 day = (u32)(since_1970 + EPOCH - era * DAYS_PER_ERA);
  const u32 year = (day - day / 1460 + day / 36524 - day / 146096) / 365;
  return era * 4800 + year * 12 + ((day - (year * 365 + year / 4 - year / 100)) * 5 + 2) / 153 + 2;
}

DEVICE i64 day_of_month(i64 since_year_0) {
  const i64 era = floor_divide(since_year_0 - 2, 4800);
  const u32 month = (u32)(since_year_0 - 2 - era * 4800), year = month / 12;
  return era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + (month % 12 * 153 + 2) / 5 - EPOCH;
}

template <class Int>
DEVICE void unary(u32 op, Int constant, Value<Int>& a) {
  typedef typename Lanes<Int>::Unsigned Unsigned;
  const Unsigned divisor = (Unsigned)constant;
  switch (op) {
    case OP_NOT: FOR_EACH(i, N) a.of[i] = a.of[i] == 0; break;
    case OP_IS_NULL: FOR_EACH(i, N) a.set(i, (a.state(i) & IS_NULL) != 0, a.state(i) & FAULTS); break;
    case OP_ABS: FOR_EACH(i, N) a.of[i] = (Int)magnitude(a.of[i]); break;
    case OP_CHECK_MIN: FOR_EACH(i, N) a.fail_if(i, a.of[i] < constant, FAULT_OVERFLOW); break;
    case OP_CHECK_MAX: FOR_EACH(i, N) a.fail_if(i, a.of[i] > constant, FAULT_OVERFLOW); break;
    case OP_DIVIDE_ROUNDED:
      FOR_EACH(i, N) a.of[i] = with_sign<Int>((magnitude(a.of[i]) + divisor / 2) / divisor, a.of[i] < 0);
      break;
    case OP_DIVIDE_FLOORED:
      FOR_EACH(i, N) {
        const bool negative = a.of[i] < 0;
        a.of[i] = with_sign<Int>((magnitude(a.of[i]) + (negative ? divisor - 1 : 0)) / divisor, negative);
      }
      break;
    // The shifts keep a NULL's arbitrary value from overflowing.
    case OP_MONTH_OF_DAY: FOR_EACH(i, N) a.of[i] = (Int)month_of_day((i64)((u64)a.of[i] << 16) >> 16); break;
    case OP_DAY_OF_MONTH: FOR_EACH(i, N) a.of[i] = (Int)day_of_month((i64)((u64)a.of[i] << 16) >> 16); break;
    default:
      if constexpr (sizeof(Int) >= 8) unary_float(op, constant, a);
  }
}

DEVICE bool product_overflows(u128 a, u128 b) {
  if (a >> 64 != 0 && b >> 64 != 0) return true;
  const u128 cross = (u128)(u64)(a >> 64) * (u64)b + (u128)(u64)(b >> 64) * (u64)a;
  const u128 low = (u128)(u64)a * (u64)b;
  return cross >> 63 != 0 || (cross + (low >> 64)) >> 63 != 0;
}

DEVICE void checked(u32 op, Value<i128>& a, const Value<i128>& b) {
  FOR_EACH(i, N) {
    const i128 x = a.of[i], y = b.of[i];
    bool overflow;
    if (op == OP_CHECKED_MULTIPLY) {
      a.of[i] = (i128)((u128)x * (u128)y);
      overflow = product_overflows(magnitude(x), magnitude(y));
    } else if (op == OP_CHECKED_ADD) {
      a.of[i] = (i128)((u128)x + (u128)y);
      overflow = ((x ^ a.of[i]) & (y ^ a.of[i])) < 0;
    } else {
      a.of[i] = (i128)((u128)x - (u128)y);
      overflow = ((x ^ y) & (x ^ a.of[i])) < 0;
    }
    a.fail_if(i, overflow, FAULT_OVERFLOW);
  }
}

// The operators whose result can be known although an operand is NULL or has failed.
template <class Int>
DEVICE void logic(u32 op, Int constant, Value<Int>& a, const Value<Int>& b) {
  FOR_EACH(i, N) {
    const u32 both = a.state(i) | b.state(i);
    if (op == OP_AND || op == OP_OR) {
      const bool decisive = op == OP_OR;
      const bool decided = a.is(i, decisive) || b.is(i, decisive);
      a.set(i, decided == decisive, decided ? 0 : both);
    } else if (op == OP_COALESCE) {
      if (a.state(i) == IS_NULL) a.set(i, b.of[i], b.state(i));
    } else if (op == OP_FAIL_IF) {
      a.flag(i, b.is(i, true) ? (u32)constant : b.state(i) & FAULTS);
    } else {
      const bool same = both & IS_NULL ? (a.state(i) & b.state(i) & IS_NULL) != 0 : a.of[i] == b.of[i];
      a.set(i, same, both & FAULTS);
    }
  }
}

template <class Int>
DEVICE void binary(u32 op, Int constant, Value<Int>& a, const Value<Int>& b) {
  typedef typename Lanes<Int>::Unsigned Unsigned;
  if (op >= OP_AND || op == OP_NOT_DISTINCT) return logic(op, constant, a, b);
  a.states |= b.states;
  switch (op) {
    case OP_ADD: FOR_EACH(i, N) a.of[i] = (Int)((Unsigned)a.of[i] + (Unsigned)b.of[i]); return;
    case OP_SUBTRACT: FOR_EACH(i, N) a.of[i] = (Int)((Unsigned)a.of[i] - (Unsigned)b.of[i]); return;
    case OP_MULTIPLY: FOR_EACH(i, N) a.of[i] = (Int)((Unsigned)a.of[i] * (Unsigned)b.of[i]); return;
    case OP_EQUAL: FOR_EACH(i, N) a.of[i] = a.of[i] == b.of[i]; return;
    case OP_NOT_EQUAL: FOR_EACH(i, N) a.of[i] = a.of[i] != b.of[i]; return;
    case OP_LESS: FOR_EACH(i, N) a.of[i] = a.of[i] < b.of[i]; return;
    case OP_LESS_OR_EQUAL: FOR_EACH(i, N) a.of[i] = a.of[i] <= b.of[i]; return;
    case OP_DIVIDE:
    case OP_REMAINDER:
      FOR_EACH(i, N) {
        a.fail_if(i, b.of[i] == 0, FAULT_DIVISION_BY_ZERO);
        const Unsigned x = magnitude(a.of[i]), y = b.of[i] == 0 ? 1 : magnitude(b.of[i]), quotient = x / y;
        a.of[i] = op == OP_DIVIDE ? with_sign<Int>(quotient, (a.of[i] < 0) != (b.of[i] < 0))
                                  : with_sign<Int>(x - quotient * y, a.of[i] < 0);
      }
      return;
  }
  if constexpr (sizeof(Int) == 16) {
    if (op <= OP_CHECKED_MULTIPLY) return checked(op, a, b);
  }
  if constexpr (sizeof(Int) >= 8) {
    switch (op) {
      case OP_FLOAT_ADD: FOR_EACH(i, N) a.set_real(i, a.real(i) + b.real(i)); break;
      case OP_FLOAT_SUBTRACT: FOR_EACH(i, N) a.set_real(i, a.real(i) - b.real(i)); break;
      case OP_FLOAT_MULTIPLY: FOR_EACH(i, N) a.set_real(i, a.real(i) * b.real(i)); break;
      default:
        FOR_EACH(i, N) {
          a.fail_if(i, b.real(i) == 0, FAULT_DIVISION_BY_ZERO);
          a.set_real(i, a.real(i) / b.real(i));
        }
    }
  }
}

template <class Int>
DEVICE void choose(Value<Int>& otherwise, const Value<Int>& condition, const Value<Int>& then) {
  FOR_EACH(i, N) {
    if (condition.is(i, true)) otherwise.set(i, then.of[i], then.state(i));
    otherwise.flag(i, condition.state(i) & FAULTS);
  }
}

template <class Int>
DEVICE void store(const ExpressionArgs& args, const u32 (&rows)[N], const Value<Int>& result) {
  typedef typename Lanes<Int>::Code Code;
  Code codes[N];
  u32 faults = 0;
  FOR_EACH(i, N) {
    codes[i] = (Code)result.of[i] - (Code)join_words(args.base_low, args.base_high);
    if constexpr (sizeof(Int) >= 8) {
      if (args.store == STORE_DOUBLE) codes[i] = code_of_double(result.real(i));
      if (args.store == STORE_FLOAT) codes[i] = code_of_float((float)result.real(i));
    }
    // A failed row becomes NULL, so later kernels stay in bounds until the host sees the fault.
    if (result.state(i) != 0) codes[i] = 0;
    if (rows[i] != NO_ROW) faults |= result.state(i) & FAULTS;
  }
  store_codes(args.output, args.output_width, rows, codes);
  if (faults != 0) atomicOr(args.faults, faults);
}

// The top two values stay in registers, which is all that most programs need.
template <class Int>
DEVICE void evaluate(const ExpressionArgs& args) {
  u32 rows[N];
  tile_rows(blockIdx.x * TILE_ROWS, args.rows, rows);
  Value<Int> top = {}, second = {}, deeper[MAX_STACK_DEPTH];
  const Step* steps = args.steps ? args.steps : args.few;
  for (u32 s = 0; s < args.count; s++) {
    const Step& step = steps[s];
    const u32 op = step.op, depth = step.depth;
    const Int constant = (Int)join_words(step.constant_low, step.constant_high);
    if (op <= OP_NULL) {
      if (depth >= 2) deeper[depth - 2] = second;
      second = top;
      push(step, constant, rows, top);
    } else if (op < OP_ADD) {
      unary(op, constant, top);
    } else if (op < OP_CHOOSE) {
      binary(op, constant, second, top);
      top = second;
      if (depth >= 3) second = deeper[depth - 3];
    } else {
      Value<Int> result = deeper[depth - 3];
      choose(result, second, top);
      top = result;
      if (depth >= 4) second = deeper[depth - 4];
    }
  }
  store(args, rows, top);
}

KERNEL(expression_32, ExpressionArgs, BLOCK_THREADS, 5) { evaluate<i32>(args); }
KERNEL(expression_64, ExpressionArgs, BLOCK_THREADS, 4) { evaluate<i64>(args); }
KERNEL(expression_128, ExpressionArgs, BLOCK_THREADS, 2) { evaluate<i128>(args); }
