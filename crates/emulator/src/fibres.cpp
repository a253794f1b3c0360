// Runs a kernel's threads as fibres. A fibre runs until it waits at a barrier, a warp exchange or a
// spin loop. With a seed, several blocks are live at once and fibres also give way at random.
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

// Saves the callee-saved registers on this stack and resumes another. `swapcontext` does the same with
// a system call, over ten times slower.
extern "C" void basalt_switch_stack(void** save, void* resume);

#if defined(__x86_64__)
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
asm(R"(.text
.globl basalt_switch_stack
basalt_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)");
#else
#error "the emulator switches fibres on x86-64 only"
#endif

namespace emulator {

__thread Thread* current;

namespace {

constexpr u32 WARP = 32, MAX_THREADS = 1024, SEEDED_BLOCKS = 3, GUARD_BYTES = 64;
// Not a power of two, so that the stacks' tops fall in different cache sets.
constexpr u64 STACK_BYTES = 32 * 1024 + 320;
constexpr u8 POISON = 0xa5;

struct Block;

struct Fibre : Thread {
  void* stack_pointer;
  Block* owner;
};

// A meeting point for the live threads of a warp or a block.
template <u32 SIZE>
struct Meeting {
  u32 live, waiting;
  Fibre* waiters[SIZE];
};

struct Warp : Meeting<WARP> {
  // A fast lane may start the next exchange while a slow one still reads this one.
  u64 values[2][WARP];
  u32 votes[2];
  u32 round;
};

struct Block {
  Meeting<MAX_THREADS> meeting;
  Warp warps[MAX_THREADS / WARP];
  Fibre fibres[MAX_THREADS];
  alignas(16) u8 static_shared[STATIC_SHARED_BYTES];
  bool static_poisoned;
  std::vector<u128> dynamic_shared;
  std::unique_ptr<u128[]> stacks{new u128[MAX_THREADS * STACK_BYTES / 16]};
};

struct Kernel {
  void (*run)(const void*);
  u64 argument_bytes;
};

std::unordered_map<std::string, Kernel>& kernels() {
  static std::unordered_map<std::string, Kernel> all;
  return all;
}

struct Launch {
  Kernel kernel;
  const void* args;
  u32 blocks, threads, shared_bytes, next_block;
  u64 random;
  void* host_stack;
  // The fibres that can run, as a stack: a warp then finishes its exchanges while its data is cached.
  Fibre* ready[SEEDED_BLOCKS * MAX_THREADS];
  u32 ready_count;
};

__thread __attribute__((tls_model("initial-exec"))) Launch* launch;

Fibre& self() { return *static_cast<Fibre*>(current); }
Warp& own_warp() { return self().owner->warps[current->thread.x / WARP]; }

u32 random_below(u32 bound) {
  launch->random = launch->random * 6364136223846793005 + 1442695040888963407;
  return (launch->random >> 33) % bound;
}

// Hands over to a ready fibre, or to the host if there is none or it has a block to retire.
void run_next(void** save, bool to_host = false) {
  if (to_host || launch->ready_count == 0) return basalt_switch_stack(save, launch->host_stack);
  Fibre** top = launch->ready + --launch->ready_count;
  if (launch->random != 0) std::swap(*top, launch->ready[random_below(launch->ready_count + 1)]);
  current = *top;
  if (&(*top)->stack_pointer != save) basalt_switch_stack(save, (*top)->stack_pointer);
}

template <u32 SIZE>
void release(Meeting<SIZE>& meeting) {
  while (meeting.waiting > 0) launch->ready[launch->ready_count++] = meeting.waiters[--meeting.waiting];
}

// True for the last to arrive, which does not wait.
template <u32 SIZE>
bool meet(Meeting<SIZE>& meeting) {
  if (meeting.waiting + 1 == meeting.live) return release(meeting), true;
  meeting.waiters[meeting.waiting++] = &self();
  run_next(&self().stack_pointer);
  return false;
}

void next_round(Warp& warp) { warp.round ^= 1, warp.votes[warp.round] = 0; }

void fibre_main() {
  launch->kernel.run(launch->args);
  Warp& warp = own_warp();
  if (--warp.live == warp.waiting && warp.live != 0) release(warp), next_round(warp);
  auto& block = self().owner->meeting;
  if (--block.live == block.waiting) release(block);
  run_next(&self().stack_pointer, block.live == 0);
}

void start(Block& block) {
  const u32 threads = launch->threads;
  block.static_poisoned = false;
  block.dynamic_shared.resize((launch->shared_bytes + GUARD_BYTES + 15) / 16);
  u8* dynamic_shared = reinterpret_cast<u8*>(block.dynamic_shared.data());
  memset(dynamic_shared, POISON, launch->shared_bytes + GUARD_BYTES);
  block.meeting.live = threads, block.meeting.waiting = 0;
  for (u32 w = 0; w < threads / WARP; w++) block.warps[w].live = WARP, block.warps[w].waiting = 0, next_round(block.warps[w]);
  for (u32 t = threads; t-- > 0;) {
    void** frame = reinterpret_cast<void**>(&block.stacks[(t + 1) * STACK_BYTES / 16]) - FRAME_WORDS;
    frame[RETURN_WORD] = reinterpret_cast<void*>(fibre_main);
    const Thread thread = {{t}, {launch->next_block}, {threads}, {launch->blocks}, dynamic_shared, launch->random != 0};
    block.fibres[t] = {thread, frame, &block};
    launch->ready[launch->ready_count++] = &block.fibres[t];
  }
  launch->next_block++;
}

bool guard_intact(const Block& block) {
  const u8* guard = reinterpret_cast<const u8*>(block.dynamic_shared.data()) + launch->shared_bytes;
  for (u32 i = 0; i < GUARD_BYTES; i++) {
    if (guard[i] != POISON) return false;
  }
  return true;
}

}  // namespace

Registration::Registration(const char* name, void (*run)(const void*), u64 argument_bytes) {
  kernels()[name] = {run, argument_bytes};
}

u8* static_shared(u32 bytes) {
  Block& block = *self().owner;
  if (!block.static_poisoned) memset(block.static_shared, POISON, bytes);
  block.static_poisoned = true;
  return block.static_shared;
}

void barrier() { meet(self().owner->meeting); }

const u64* exchange(u64 value) {
  Warp& warp = own_warp();
  u64* values = warp.values[warp.round];
  values[current->thread.x % WARP] = value;
  if (meet(warp)) next_round(warp);
  return values;
}

u32 ballot(bool vote) {
  Warp& warp = own_warp();
  const u32 round = warp.round, lane = current->thread.x % WARP;
  warp.votes[round] |= (u32)vote << lane;
  if (meet(warp)) next_round(warp);
  return warp.votes[round];
}

void yield() {
  if (launch->ready_count == 0) return;
  // Without a seed the top of the stack runs next, so the spinner goes to the bottom.
  launch->ready[launch->ready_count++] = launch->ready[0];
  launch->ready[0] = &self();
  run_next(&self().stack_pointer);
}

void maybe_yield() {
  if (random_below(4) == 0) yield();
}

// Returns what went wrong, or null.
extern "C" const char* basalt_emulate(const char* name, const void* args, u64 argument_bytes, u32 blocks, u32 threads,
                                      u32 shared_bytes, u64 seed) {
  const auto kernel = kernels().find(name);
  if (kernel == kernels().end()) return "there is no such kernel";
  if (kernel->second.argument_bytes != argument_bytes) return "the host's arguments have another size";
  if (blocks == 0 || threads == 0 || threads > MAX_THREADS || threads % WARP != 0) return "the grid is invalid";

  static thread_local std::unique_ptr<Block> slots[SEEDED_BLOCKS];
  static thread_local Launch state;
  state = {kernel->second, args, blocks, threads, shared_bytes, 0, seed, nullptr, {}, 0};
  launch = &state;
  u32 running = 0;
  for (; running < (seed != 0 ? SEEDED_BLOCKS : 1) && running < blocks; running++) {
    if (!slots[running]) slots[running].reset(new Block());
    start(*slots[running]);
  }
  while (running > 0) {
    if (state.ready_count == 0) return "threads wait at a barrier that others never reach";
    run_next(&state.host_stack);
    Block& block = *self().owner;
    if (block.meeting.live != 0) continue;
    if (!guard_intact(block)) return "a thread wrote past its shared memory";
    if (state.next_block < blocks) {
      start(block);
    } else {
      running--;
    }
  }
  return nullptr;
}

}  // namespace emulator
