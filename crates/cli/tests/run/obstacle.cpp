// Preloaded, it stands for a system or a build that hinders the pager. OBSTACLE says how.

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>

static bool is(const char* obstacle) { return !strcmp(getenv("OBSTACLE"), obstacle); }

extern "C" int open_hindered(const char* path, int flags, int mode) __asm__("open64");
extern "C" int open_hindered(const char* path, int flags, int mode) {
  if (flags & O_DIRECT && is("no-direct-reads")) return errno = EINVAL, -1;
  if (flags & O_DIRECT && is("short-reads")) return openat(AT_FDCWD, "/proc/self/exe", O_RDONLY);
  return openat(AT_FDCWD, path, flags, mode);
}

// A library that is bound to itself first behaves like one linked with -Bsymbolic-functions.
extern "C" void* dlopen(const char* path, int flags) noexcept {
  if (path && strstr(path, "libggml-cpu") && is("no-node-hook")) flags |= RTLD_DEEPBIND;
  return ((void* (*)(const char*, int))dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}
