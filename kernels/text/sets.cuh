// The keywords found in a group of documents, and lists of pairs.
#pragma once
#include "primitives/platform.cuh"
#include "text/text.h"

// A set that needs more probes than this counts as too small, which bounds every lookup.
constexpr u32 MAX_PROBES = 64;

enum class Insertion { Added, Known, Crowded };

struct KeywordSet {
  u32* slots;
  u32 size;

  DEVICE u32 home(u32 keyword) const {
    u32 hash = keyword * 0x9e3779b1;
    hash = (hash ^ hash >> 15) * 0x85ebca6b;
    return (u64)hash * size >> 32;
  }

  DEVICE Insertion insert(u32 keyword) const {
    u32 slot = home(keyword);
    for (u32 probe = 0; probe < MAX_PROBES; probe++) {
      // In a long document nearly every occurrence is a repeat, and needs no atomic.
      u32 held = load_fresh(slots + slot);
      if (held == NO_KEYWORD) held = atomicCAS(slots + slot, NO_KEYWORD, keyword);
      if (held == NO_KEYWORD) return Insertion::Added;
      if (held == keyword) return Insertion::Known;
      if (++slot == size) slot = 0;
    }
    return Insertion::Crowded;
  }

  DEVICE bool contains(u32 keyword) const {
    u32 slot = home(keyword);
    for (u32 probe = 0; probe < MAX_PROBES; probe++) {
      const u32 held = slots[slot];
      if (held == keyword) return true;
      if (held == NO_KEYWORD) break;
      if (++slot == size) slot = 0;
    }
    return false;
  }
};

// The sets lie in the order of the documents, so the boundary index locates them too.
DEVICE KeywordSet set_of(const TextSets& sets, const TextDocuments& documents, u32 group) {
  const u32 first = group * sets.group_size, end = least(first + sets.group_size, documents.count);
  const u64 from = (documents.starts[first] + (u64)first * SET_SPARE) * sets.density;
  const u64 to = (documents.starts[end] + (u64)end * SET_SPARE) * sets.density;
  return {sets.slots + from, (u32)least<u64>(to - from, 1u << 31)};
}

DEVICE void append(const TextOutput& output, u32 group, u32 item) {
  const u64 at = atomicAdd(&output.counts->pairs, 1ull);
  if (at < output.capacity) output.pairs[at] = {group, item};
}
