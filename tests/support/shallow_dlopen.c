// As LD_PRELOAD, this lets CUPTI load under ASan, which refuses the RTLD_DEEPBIND that CUPTI passes.
#define _GNU_SOURCE
#include <dlfcn.h>

void* dlopen(const char* file, int flags) {
  void* (*next)(const char*, int);
  *(void**)&next = dlsym(RTLD_NEXT, "dlopen");
  return next(file, flags & ~RTLD_DEEPBIND);
}
