// Expressions: a short program for a stack machine, interpreted over several rows per thread.
#pragma once
#include "primitives/base.h"

constexpr u32 MAX_STACK_DEPTH = 24;

// Integers, decimals, dates, booleans and dictionary codes are all integers here. Floats are doubles.
enum : u32 {
  // These push a value. A load adds the step's constant to the code.
  OP_LOAD,
  OP_LOAD_DOUBLE,
  OP_LOAD_FLOAT,
  OP_CONSTANT,
  OP_NULL,
  // These replace the top value.
  OP_NOT,
  OP_IS_NULL,
  OP_ABS,
  // Overflow unless the value is at least, or at most, the constant.
  OP_CHECK_MIN,
  OP_CHECK_MAX,
  // Divides by the positive constant, rounding half away from zero.
  OP_DIVIDE_ROUNDED,
  // Divides by the positive constant, rounding down.
  OP_DIVIDE_FLOORED,
  // Between days since 1970 and months since year 0, as in the `operators` crate's `calendar`.
  OP_MONTH_OF_DAY,
  OP_DAY_OF_MONTH,
  OP_TO_DOUBLE,
  // The float nearest to the quotient by the constant, a power of ten. Only in 128 bits.
  OP_NEAREST_DOUBLE,
  OP_NEAREST_SINGLE,
  // Overflow unless the double, a whole number, is at most the constant (a double) in magnitude.
  OP_FROM_DOUBLE,
  OP_TO_SINGLE,
  // An integer that compares as the double does in SQL.
  OP_FLOAT_ORDER,
  OP_FLOAT_NEGATE,
  OP_FLOAT_ABS,
  OP_FLOAT_SQRT,
  OP_FLOAT_FLOOR,
  OP_FLOAT_CEIL,
  OP_FLOAT_ROUND_AWAY,
  OP_FLOAT_ROUND_EVEN,
  // These replace the top two.
  OP_ADD,
  OP_SUBTRACT,
  OP_MULTIPLY,
  // The checked forms detect an overflow of 128 bits.
  OP_CHECKED_ADD,
  OP_CHECKED_SUBTRACT,
  OP_CHECKED_MULTIPLY,
  OP_DIVIDE,
  OP_REMAINDER,
  OP_EQUAL,
  OP_NOT_EQUAL,
  OP_LESS,
  OP_LESS_OR_EQUAL,
  OP_NOT_DISTINCT,
  OP_FLOAT_ADD,
  OP_FLOAT_SUBTRACT,
  OP_FLOAT_MULTIPLY,
  OP_FLOAT_DIVIDE,
  OP_AND,
  OP_OR,
  OP_COALESCE,
  // The first, but with the constant's fault where the second is true.
  OP_FAIL_IF,
  // Replaces the top three: otherwise, condition, then.
  OP_CHOOSE,
};

struct Step {
  Col column;
  // If its width is not 0, a load reads table[code] in place of the code.
  Col table;
  u64 constant_low;
  u64 constant_high;
  u32 op;
  // The number of values on the stack before the step.
  u32 depth;
};

enum : u32 {
  STORE_INTEGER,
  STORE_DOUBLE,
  STORE_FLOAT,
};

struct ExpressionArgs {
  const Step* steps;
  Step few[FEW];
  void* output;
  u32* faults;
  u64 base_low;
  u64 base_high;
  u32 count;
  u32 rows;
  u32 output_width;
  u32 store;
};
