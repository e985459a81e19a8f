// Twins of the matrix and copy instructions. Which lane holds which element follows the PTX manual,
// as CUTLASS's layouts also state it.
#include <array>
#include <cmath>
#include <cstring>

#include "threads.hpp"

using namespace emulator;

thread_local unsigned long long emulator::multiply_adds;

namespace {

int dot(const void* a, const void* b, int len) {
  int sum = 0;
  for (int at = 0; at < len; ++at)
    sum += static_cast<const signed char*>(a)[at] * static_cast<const signed char*>(b)[at];
  multiply_adds += len;
  return sum;
}

// Sums wrap round, as the hardware's do.
void add(int& sum, int term) { sum = int(unsigned(sum) + unsigned(term)); }

// A chunk of a line of a K-major operand with the 128-byte swizzle, which acts on address bits.
const unsigned char* described(unsigned long long descriptor, unsigned line, unsigned chunk) {
  if (descriptor >> 46 != 1 << 16) fail("a descriptor is not of the 128-byte swizzle");
  const unsigned start = (descriptor & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
  if (start % 1024 >= 128) fail("a descriptor does not start with the swizzle's pattern");
  const unsigned address = start + line / 8 * stride + line % 8 * 128 + chunk * 16;
  return shared_chunk(address ^ (address >> 7 & 7) << 4);
}

std::array<int, 128> own_products(unsigned long long a, unsigned long long b) {
  const unsigned warp = thread_number() / 32 % 4, lane = thread_number() % 32;
  std::array<int, 128> products{};
  for (unsigned at = 0; at < products.size(); ++at) {
    const unsigned row = 16 * warp + lane / 4 + at / 2 % 2 * 8,
                   column = at / 4 * 8 + lane % 4 * 2 + at % 2;
    for (unsigned chunk : {0, 1})
      products[at] += dot(described(a, row, chunk), described(b, column, chunk), 16);
  }
  return products;
}

}  // namespace

void store_shared(unsigned to, const unsigned (&words)[4]) {
  std::memcpy(shared_chunk(to), words, 16);
}

void copy_async(unsigned to, const void* from) {
  if (reinterpret_cast<std::size_t>(from) % 16) fail("cp.async from a misaligned address");
  std::memset(shared_chunk(to), POISON, 16);
  defer(COPIES, [=] { std::memcpy(shared_chunk(to), from, 16); });
}

void load_matrices(unsigned (&words)[4], unsigned row) {
  const Offer* const rows = exchange({{row}});
  const unsigned lane = thread_number() % 32;
  for (int matrix = 0; matrix < 4; ++matrix)
    std::memcpy(&words[matrix], shared_chunk(rows[8 * matrix + lane / 4].words[0]) + lane % 4 * 4,
                4);
}

// Lanes 4 g to 4 g + 3 hold rows g and g + 8 of a and column g of b, four bytes from each half of
// the depth. Lane 4 g + t gets columns 2 t and 2 t + 1 of those two rows.
void warp_multiply(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const Offer* const lanes = exchange({{a[0], a[1], a[2], a[3], b0, b1}});
  const unsigned lane = thread_number() % 32;
  for (int at = 0; at < 4; ++at) {
    const Offer *const row = lanes + lane / 4 * 4, *const column =
                                                       lanes + (lane % 4 * 2 + at % 2) * 4;
    for (int holder = 0; holder < 4; ++holder)
      for (int half : {0, 1})
        add(sums[at],
            dot(&row[holder].words[2 * half + at / 2], &column[holder].words[4 + half], 4));
  }
}

// The hardware may read the operands at any time until it is waited for.
void warpgroup_multiply(int (&sums)[32][4], unsigned long long a, unsigned long long b) {
  defer(PRODUCTS, [&sums, a, b, early = own_products(a, b)] {
    const auto counted = multiply_adds;
    if (own_products(a, b) != early) fail("an operand of wgmma changed while it ran");
    multiply_adds = counted;
    for (unsigned at = 0; at < early.size(); ++at) add(sums[at / 4][at % 4], early[at]);
  });
}

float f16_value(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? std::ldexp(1024.0f + fraction, exponent - 25)
                                    : std::ldexp(float(fraction), -24);
  return bits >> 15 ? -size : size;
}

unsigned short f16_bits(float value) {
  if (std::isnan(value)) return 0x7fff;
  const float size = std::fmin(std::fabs(value), 65536.0f);
  const int exponent = std::ilogb(std::fmax(size, 0x1p-14f));
  // The leading one carries into the exponent's field, as does rounding up to the next power.
  const int steps = std::nearbyint(std::ldexp(size, 10 - exponent));
  return std::signbit(value) << 15 | (((exponent + 14) << 10) + steps);
}
