// What the emulator's own files share.
#pragma once
#include <functional>

#include "device.hpp"

namespace emulator {

// Never a valid result by chance: a NaN as a float, and far out of range as an index.
constexpr int POISON = 0xff;

void defer(Queue, std::function<void()> effect);

// What the tensor cores have done on this host thread.
extern thread_local unsigned long long multiply_adds;

}  // namespace emulator
