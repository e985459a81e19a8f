// What the emulator's own files share.
#pragma once
#include <functional>

#include "device.hpp"

namespace emulator {

// Never a valid result by chance: a NaN as a float, and far out of range as an index.
constexpr int POISON = 0xff;

// Blocks are counted within the cluster.
unsigned own_block();
bool has_ended(unsigned block);
// Checks bounds and alignment.
unsigned char* shared_chunk(unsigned address, unsigned block = own_block());

// A thread that polls gives way to the others. If none makes progress, the kernel would hang.
void give_way();
void note_progress();
void forget_barriers();

void defer(Queue, std::function<void()> effect);

// What the tensor cores have done on this host thread.
extern thread_local unsigned long long multiply_adds;

}  // namespace emulator
