// Runs a grid a block at a time, each thread as a fiber. A warp runs as far ahead of the others as
// barriers allow, and the order changes from block to block, so that a missing barrier shows.
#include "threads.hpp"

#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

namespace emulator {
namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 << 10;

enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
using Group = std::vector<std::function<void()>>;

struct Thread {
  // setjmp switches without the system call that swapcontext makes.
  jmp_buf place;
  std::unique_ptr<char[]> stack;
  State state;
  unsigned exchanges;
  Group open[2];
  std::deque<Group> committed[2];
};

struct Block {
  jmp_buf scheduler;
  std::vector<Thread> threads{MOST_THREADS};
  // Two sets in turn, so that a lane can offer again while others still read.
  Offer offers[2][MOST_THREADS];
  std::vector<unsigned char> shared;
  const Entry* entry;
  void** buffers;
  unsigned number, running, blocks_run = 0;
};

thread_local const std::unique_ptr<Block> block = std::make_unique<Block>();

Thread& self() { return block->threads[block->running]; }

void pause(State state) {
  self().state = state;
  if (!_setjmp(self().place)) _longjmp(block->scheduler, 1);
}

void fiber() {
  for (;;) {
    block->entry->launch(block->buffers);
    pause(DONE);
  }
}

void resume(unsigned number) {
  block->running = number;
  if (_setjmp(block->scheduler)) return;
  if (self().stack) _longjmp(self().place, 1);
  self().stack.reset(new char[STACK_BYTES]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {self().stack.get(), 0, STACK_BYTES};
  makecontext(&context, fiber, 0);
  setcontext(&context);
}

// Until it ends or meets the block's barrier. True in the second case.
bool run_warp(unsigned warp) {
  for (;;) {
    unsigned in_state[DONE + 1] = {};
    for (unsigned number = warp * WARP; number < (warp + 1) * WARP; ++number) {
      if (block->threads[number].state != DONE) resume(number);
      ++in_state[block->threads[number].state];
    }
    if (in_state[AT_WARP_BARRIER] == 0) return in_state[AT_BLOCK_BARRIER] > 0;
    if (in_state[AT_WARP_BARRIER] < WARP) fail("only part of a warp made a call that needs all");
  }
}

void run_block(bool backwards) {
  const unsigned threads = block->entry->threads, warps = threads / WARP;
  for (unsigned number = 0; number < threads; ++number) {
    Thread& thread = block->threads[number];
    thread.state = READY;
    thread.exchanges = 0;
    for (Queue queue : {COPIES, PRODUCTS})
      thread.open[queue].clear(), thread.committed[queue].clear();
  }
  for (;;) {
    unsigned waiting = 0;
    for (unsigned turn = 0; turn < warps; ++turn)
      waiting += run_warp(backwards ? warps - 1 - turn : turn);
    if (waiting == 0) return;
    for (unsigned number = 0; number < threads; ++number)
      if (block->threads[number].state == DONE) fail("a thread ended before a barrier");
  }
}

}  // namespace

void fail(const char* why) {
  std::fprintf(stderr, "emulator: %s\n", why);
  std::abort();
}

unsigned thread_number() { return block->running; }
unsigned block_number() { return block->number; }
void sync_block() { pause(AT_BLOCK_BARRIER); }

const Offer* exchange(const Offer& own) {
  Offer* const offers = block->offers[self().exchanges++ % 2];
  offers[block->running] = own;
  pause(AT_WARP_BARRIER);
  return offers + block->running / WARP * WARP;
}

unsigned char* shared_chunk(unsigned address) {
  if (address % 16 || address < SHARED_START || address + 16 > block->shared.size())
    fail("an access to shared memory is misaligned or out of bounds");
  return &block->shared[address];
}

void defer(Queue queue, std::function<void()> effect) {
  self().open[queue].push_back(std::move(effect));
}

void commit(Queue queue) { self().committed[queue].emplace_back().swap(self().open[queue]); }

void await(Queue queue, int pending) {
  for (auto& groups = self().committed[queue]; int(groups.size()) > pending; groups.pop_front())
    for (const auto& effect : groups.front()) effect();
}

void run_grid(const Entry& entry, unsigned blocks, unsigned shared_bytes, void** buffers) {
  block->entry = &entry;
  block->buffers = buffers;
  const bool last_first = block->blocks_run % 3 == 1;
  for (unsigned turn = 0; turn < blocks; ++turn) {
    block->number = last_first ? blocks - 1 - turn : turn;
    block->shared.assign(SHARED_START + shared_bytes, POISON);
    std::memset(entry.statics, POISON, entry.statics_end - entry.statics);
    run_block(block->blocks_run++ % 2);
  }
}

}  // namespace emulator
