// Preloaded, it stands for a system or a build that hinders the pager. A macro says how.

#include <cerrno>
#include <fcntl.h>

extern "C" int open_hindered(const char* path, int flags, int mode) __asm__("open64");
extern "C" int open_hindered(const char* path, int flags, int mode) {
#if defined(NO_DIRECT_READS)
  if (flags & O_DIRECT) return errno = EINVAL, -1;
#elif defined(SHORT_READS)
  if (flags & O_DIRECT) path = "/proc/self/exe", flags = O_RDONLY;
#endif
  return openat(AT_FDCWD, path, flags, mode);
}

#ifdef HIDES_NODES
// Loaded before the probe, this takes ggml's calls, as -Bsymbolic-functions would keep them.
extern "C" bool ggml_cpu_extra_compute_forward(void*, void*) { return false; }
#endif
