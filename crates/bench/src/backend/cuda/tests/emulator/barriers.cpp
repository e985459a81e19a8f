// Twins of the barriers in shared memory, and of the bulk copies that report to them. A copy spoils
// its target at once, and fills it only when its barrier is polled.
#include <cstring>
#include <map>
#include <vector>

#include "threads.hpp"

using namespace emulator;

namespace {

struct Barrier {
  int arrivals, missing_arrivals, missing_bytes;
  unsigned phase;
  // Each chunk's target and source, which is null for zeros.
  std::vector<std::pair<unsigned char*, const char*>> chunks;

  void change(int arrived, int bytes) {
    note_progress();
    missing_arrivals -= arrived, missing_bytes += bytes;
    if (missing_arrivals < 0) fail("a barrier had too many arrivals");
    if (missing_arrivals == 0 && missing_bytes == 0) ++phase, missing_arrivals = arrivals;
  }

  void start_chunk(unsigned char* to, const char* from) {
    std::memset(to, POISON, 16);
    chunks.emplace_back(to, from);
  }
};

thread_local std::map<std::pair<unsigned, unsigned>, Barrier> barriers;

Barrier& barrier_in(unsigned block, unsigned address) {
  const auto found = barriers.find({block, address});
  if (found == barriers.end()) fail("a barrier was used before it was made");
  if (has_ended(block)) fail("a barrier was used after its block had ended");
  return found->second;
}

}  // namespace

void emulator::forget_barriers() { barriers.clear(); }

void make_barrier(unsigned barrier, unsigned arrivals) {
  if (barrier % 8) fail("a barrier is misaligned");
  shared_chunk(barrier / 16 * 16);
  barriers[{own_block(), barrier}] = {int(arrivals), int(arrivals), 0, 0, {}};
}

void arrive_expecting(unsigned barrier, unsigned bytes) {
  barrier_in(own_block(), barrier).change(1, bytes);
}

void arrive_in(unsigned block, unsigned barrier) { barrier_in(block, barrier).change(1, 0); }

bool phase_ended(unsigned address, unsigned parity) {
  Barrier& barrier = barrier_in(own_block(), address);
  for (const auto& [to, from] : barrier.chunks) {
    from ? std::memcpy(to, from, 16) : std::memset(to, 0, 16);
    barrier.change(0, -16);
  }
  barrier.chunks.clear();
  if (barrier.phase % 2 != parity) return note_progress(), true;
  return give_way(), false;
}

// With the 128-byte swizzle, which acts on address bits.
void copy_box(unsigned to, const TensorMap& map, int column, int row, unsigned barrier) {
  if (to % 1024 || column % 16) fail("a box is misaligned");
  const TensorMap::Matrix& matrix = *map.matrix;
  Barrier& own = barrier_in(own_block(), barrier);
  for (unsigned at = 0; at < matrix.box_rows * 128; at += 16) {
    const unsigned long long down = row + at / 128, across = column + at % 128;
    const bool inside = down < matrix.rows && across < matrix.width;
    own.start_chunk(shared_chunk(to + (at ^ (at >> 7 & 7) << 4)),
                    inside ? matrix.bytes + down * matrix.stride + across : nullptr);
  }
}

void copy_to_blocks(unsigned blocks, unsigned to, const void* from, unsigned len,
                    unsigned barrier) {
  if (reinterpret_cast<std::size_t>(from) % 16 || len % 16) fail("a bulk copy is misaligned");
  for (unsigned block = 0; block < blocks; ++block) {
    Barrier& theirs = barrier_in(block, barrier);
    for (unsigned at = 0; at < len; at += 16)
      theirs.start_chunk(shared_chunk(to + at, block), static_cast<const char*>(from) + at);
  }
}
