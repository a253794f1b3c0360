// Text search: an Aho-Corasick automaton finds keywords, and branching programs combine them.
#pragma once
#include "primitives/base.h"

// No keyword, and an empty slot.
constexpr u32 NO_KEYWORD = 0xffffffff;
// Follows each document. Normalised text has no control characters, so no keyword crosses it.
constexpr u8 DOCUMENT_END = 10;

// Document d is text[starts[d]..starts[d + 1]], in normalised UTF-8 and with its DOCUMENT_END.
struct TextDocuments {
  const u8* text;
  const u64* starts;
  u64 bytes;
  u32 count;
};

// States are numbered breadth first, so the children of one end where those of the next begin.
struct TextState {
  u32 first_child;
  u32 failure;
  // The first of the keywords that end here.
  u32 output;
};

// The sides of a keyword on which a word must not go on.
constexpr u16 CHECK_LEFT = 1;
constexpr u16 CHECK_RIGHT = 2;

struct TextKeyword {
  // The next keyword that ends wherever this one does.
  u32 next;
  u16 length;
  u16 checks;
};

// Set in a transition whose target has an output.
constexpr u32 HAS_OUTPUT = 0x80000000;

struct TextAutomaton {
  // For each byte, its column in `dense`.
  const u8* classes;
  // A row of transitions for each of the first `dense_states`, with the failures already followed.
  const u32* dense;
  const TextState* states;
  // The byte that leads to each state.
  const u8* labels;
  const TextKeyword* keywords;
  // A bit for each code point. If null, only whitespace ends a word.
  const u32* word_characters;
  u32 class_count;
  u32 dense_states;
};

// A thread reports the keywords that end in its chunk. Both sizes are multiples of 16.
struct TextScan {
  TextDocuments documents;
  TextAutomaton automaton;
  u32 chunk_bytes;
  // At least the longest keyword, less one.
  u32 overlap_bytes;
};

// A step tests one keyword. If its value has its STEP_IF bit set, the program jumps ahead by `control >>
// STEP_JUMP_SHIFT`, or if that is 0 ends with this value. Otherwise the next step follows.
constexpr u32 STEP_IF_FALSE = 1;
constexpr u32 STEP_IF_TRUE = 2;
constexpr u32 STEP_NEGATED = 4;
// The bits between these are the host's.
constexpr u32 STEP_JUMP_SHIFT = 11;

struct TextStep {
  u32 keyword;
  u32 control;
};

struct TextPrograms {
  const TextStep* steps;
  // Each expression's first step.
  const u32* starts;
};

// Few keywords: `words` words of bits for each document.
struct TextFlags {
  u32* bits;
  u32 words;
};

// Many keywords: a hash set for each group of `group_size` documents. A document brings `density` slots for
// each of its bytes, and as many for each of SET_SPARE more.
constexpr u32 SET_SPARE = 8;

struct TextSets {
  u32* slots;
  u32 density;
  u32 group_size;
};

// A group of documents, and a keyword or an expression.
struct TextPair {
  u32 group;
  u32 item;
};

// Zero before a launch.
struct TextCounts {
  // Those past the capacity too, which are not written.
  u64 pairs;
  u64 evaluations;
  // Not zero if a set was too small.
  u64 crowded;
};

struct TextOutput {
  TextPair* pairs;
  TextCounts* counts;
  u64 capacity;
};

// The expressions filed under keyword k are expressions[starts[k]..starts[k + 1]].
struct TextIndex {
  const u32* starts;
  const u32* expressions;
};

// `flags` is zero before the launch.
struct FlagKeywordsArgs {
  TextScan scan;
  TextFlags flags;
};

// The sets are filled with ones before the launch. With an index, also lists each group's keywords that
// have expressions filed under them.
struct CollectKeywordsArgs {
  TextScan scan;
  TextSets sets;
  TextIndex index;
  TextOutput output;
};

// Adds to the flags of each row those of the document that its code names. Code c is document c - 1.
struct MergeFlagsArgs {
  Col codes;
  TextFlags documents;
  TextFlags merged;
  u32 rows;
};

// Writes a byte for each document: 1 for false, 2 for true.
struct EvaluateFlagsArgs {
  TextFlags flags;
  const TextStep* program;
  u8* output;
  u32 count;
};

// Writes the pairs of a group and an expression that holds for it. In a group of several documents, a
// negated keyword counts as true.
struct TextEvaluation {
  TextDocuments documents;
  TextPrograms programs;
  TextSets sets;
  TextOutput output;
};

// Tries each of `expressions` on each of a run of groups.
struct EvaluateAllArgs {
  TextEvaluation evaluation;
  const u32* expressions;
  u32 expression_count;
  u32 first_group;
  u32 group_count;
};

// Tries each expression that held for a larger group on the `parts` groups within that.
struct EvaluateSurvivorsArgs {
  TextEvaluation evaluation;
  const TextPair* survivors;
  u64 count;
  u32 parts;
};

// Tries the expressions filed under each keyword found. One that is filed under two may be written twice.
struct EvaluateFiledArgs {
  TextEvaluation evaluation;
  TextIndex index;
  const TextPair* found;
  u64 count;
};
