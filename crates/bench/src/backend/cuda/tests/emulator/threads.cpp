// Runs a grid a cluster of blocks at a time, each thread as a fiber. A warp runs as far ahead of
// the others as barriers allow, and the order changes each time, so that a missing barrier shows.
#include "threads.hpp"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

namespace emulator {
namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 64 << 10;

enum State { READY, POLLING, AT_WARP_BARRIER, AT_BLOCK_BARRIER, AT_CLUSTER_BARRIER, DONE };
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

struct Cluster {
  jmp_buf scheduler;
  std::vector<Thread> threads{MOST_THREADS};
  // Two sets in turn, so that a lane can offer again while others still read.
  Offer offers[2][MOST_THREADS];
  std::vector<std::vector<unsigned char>> shared;
  const Entry* entry;
  void** buffers;
  unsigned first_block, running, clusters_run = 0;
  bool progressed;
};

thread_local const std::unique_ptr<Cluster> cluster = std::make_unique<Cluster>();

Thread& self() { return cluster->threads[cluster->running]; }

void pause(State state) {
  self().state = state;
  cluster->progressed |= state != POLLING;
  if (!_setjmp(self().place)) _longjmp(cluster->scheduler, 1);
}

void fiber() {
  for (;;) {
    cluster->entry->launch(cluster->buffers);
    pause(DONE);
  }
}

void resume(unsigned number) {
  cluster->running = number;
  if (_setjmp(cluster->scheduler)) return;
  if (self().stack) _longjmp(self().place, 1);
  self().stack.reset(new char[STACK_BYTES]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {self().stack.get(), 0, STACK_BYTES};
  makecontext(&context, fiber, 0);
  setcontext(&context);
}

unsigned count(State state, unsigned first, unsigned len) {
  const auto threads = cluster->threads.begin() + first;
  return std::count_if(threads, threads + len, [=](auto& thread) { return thread.state == state; });
}

// Lets the threads go on if all of them are at the barrier.
bool release(State barrier, unsigned first, unsigned len) {
  if (count(barrier, first, len) < len) return false;
  for (unsigned number = first; number < first + len; ++number)
    cluster->threads[number].state = READY;
  return cluster->progressed = true;
}

// Until it ends or needs another warp.
void run_warp(unsigned warp) {
  do {
    for (unsigned number = warp * WARP; number < (warp + 1) * WARP; ++number)
      if (cluster->threads[number].state <= POLLING) resume(number);
  } while (release(AT_WARP_BARRIER, warp * WARP, WARP));
}

void run_cluster(bool backwards) {
  const unsigned each = cluster->entry->threads, all = each * cluster->entry->cluster_blocks;
  if (all > MOST_THREADS) fail("a cluster has more threads than the emulator");
  for (unsigned number = 0; number < all; ++number) {
    Thread& thread = cluster->threads[number];
    thread.state = READY;
    thread.exchanges = 0;
    for (Queue queue : {COPIES, PRODUCTS})
      thread.open[queue].clear(), thread.committed[queue].clear();
  }
  while (count(DONE, 0, all) < all) {
    cluster->progressed = false;
    for (unsigned turn = 0; turn < all / WARP; ++turn)
      run_warp(backwards ? all / WARP - 1 - turn : turn);
    for (unsigned first = 0; first < all; first += each) release(AT_BLOCK_BARRIER, first, each);
    release(AT_CLUSTER_BARRIER, 0, all);
    if (!cluster->progressed) fail("threads wait at a barrier that others never reach");
  }
}

}  // namespace

void fail(const char* why) {
  std::fprintf(stderr, "emulator: %s\n", why);
  std::abort();
}

unsigned thread_number() { return cluster->running % cluster->entry->threads; }
unsigned own_block() { return cluster->running / cluster->entry->threads; }
unsigned block_number() { return cluster->first_block + own_block(); }
void sync_block() { pause(AT_BLOCK_BARRIER); }
void sync_blocks() { pause(AT_CLUSTER_BARRIER); }
void give_way() { pause(POLLING); }
void note_progress() { cluster->progressed = true; }

bool has_ended(unsigned block) {
  return count(DONE, block * cluster->entry->threads, cluster->entry->threads) ==
         cluster->entry->threads;
}

const Offer* exchange(const Offer& own) {
  Offer* const offers = cluster->offers[self().exchanges++ % 2];
  offers[cluster->running] = own;
  pause(AT_WARP_BARRIER);
  return offers + cluster->running / WARP * WARP;
}

unsigned char* shared_chunk(unsigned address, unsigned block) {
  auto& shared = cluster->shared.at(block);
  if (address % 16 || address < SHARED_START || address + 16 > shared.size())
    fail("an access to shared memory is misaligned or out of bounds");
  return &shared[address];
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
  cluster->entry = &entry;
  cluster->buffers = buffers;
  const bool last_first = cluster->clusters_run % 3 == 1;
  const unsigned size = entry.cluster_blocks;
  for (unsigned turn = 0; turn < blocks; turn += size) {
    cluster->first_block = last_first ? blocks - size - turn : turn;
    cluster->shared.assign(size, std::vector<unsigned char>(SHARED_START + shared_bytes, POISON));
    std::memset(entry.statics, POISON, entry.statics_end - entry.statics);
    forget_barriers();
    run_cluster(cluster->clusters_run++ % 2);
  }
}

}  // namespace emulator
