// As LD_AUDIT, this keeps the loader from finding the libraries whose names begin with a word of
// TILESMITH_TEST_HIDDEN.
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>

unsigned la_version(unsigned version) {
  return version;
}

char* la_objsearch(const char* path, uintptr_t* cookie, unsigned flag) {
  (void)cookie;
  (void)flag;
  const char* name = basename(path);
  for (const char* word = getenv("TILESMITH_TEST_HIDDEN"); word != NULL && *word != 0;) {
    const size_t length = strcspn(word, " ");
    if (strncmp(name, word, length) == 0) return NULL;
    word += length + strspn(word + length, " ");
  }
  return (char*)path;
}
