// Preloaded, it takes the place of ggml's dot product for Q6_K.

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

extern "C" void ggml_vec_dot_q6_K_q8_K(int, float* sum) {
#ifdef CRASHES
  fputs("a planted assertion\n", stderr);
  abort();
#endif
#ifdef HANGS
  for (;;) pause();
#endif
  *sum = 1;
}
