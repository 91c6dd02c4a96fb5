// Preloaded, it makes perf_event_open fail as it does in a container that forbids it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>

typedef long Syscall(long, long, long, long, long, long, long);

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number != SYS_perf_event_open) return ((Syscall*)dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
  errno = EPERM;
  return -1;
}
