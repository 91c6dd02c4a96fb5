// A library with much static thread-local memory, as a sanitizer's has.
static __thread char bytes[100000] __attribute__((tls_model("initial-exec")));

char* large_tls(void) {
  return bytes;
}
