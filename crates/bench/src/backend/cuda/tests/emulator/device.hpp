// What an emulated thread can ask of the emulator.
#pragma once

namespace emulator {

unsigned thread_number();
unsigned block_number();
void sync_block();
void sync_blocks();
// Waits for the whole warp, and returns the 32 lanes' offers. They last until the next call.
struct Offer {
  unsigned words[6];
};
const Offer* exchange(const Offer& own);

// Where dynamic shared memory starts: no better aligned than the hardware promises.
constexpr unsigned SHARED_START = 16;

[[noreturn]] void fail(const char* why);

// A compiled kernel.
struct Entry {
  void (*launch)(void** buffers);
  unsigned arguments, threads, cluster_blocks;
  // The kernel's static shared memory.
  char *statics, *statics_end;
};
void run_grid(const Entry&, unsigned blocks, unsigned shared_bytes, void** buffers);

// An asynchronous instruction takes effect only when it is waited for.
enum Queue { COPIES, PRODUCTS };
void commit(Queue);
void await(Queue, int pending);

}  // namespace emulator

struct TensorMap {
  struct Matrix {
    const char* bytes;
    unsigned long long width, rows, stride;
    unsigned box_rows;
  };
  // The driver's 128 bytes start with this.
  const Matrix* matrix;
  explicit TensorMap(void* first_word) : matrix(static_cast<Matrix*>(first_word)) {}
};

// The twins of instructions.cuh that are too slow to compile with each kernel.
void store_shared(unsigned to, const unsigned (&words)[4]);
void copy_async(unsigned to, const void* from);
void load_matrices(unsigned (&words)[4], unsigned row);
void warp_multiply(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);
void warpgroup_multiply(int (&sums)[32][4], unsigned long long a, unsigned long long b);
void make_barrier(unsigned barrier, unsigned arrivals);
void arrive_expecting(unsigned barrier, unsigned bytes);
void arrive_in(unsigned block, unsigned barrier);
bool phase_ended(unsigned barrier, unsigned parity);
void copy_box(unsigned to, const TensorMap&, int column, int row, unsigned barrier);
void copy_to_blocks(unsigned blocks, unsigned to, const void* from, unsigned len, unsigned barrier);
unsigned short f16_bits(float value);
float f16_value(unsigned short bits);
