#include "tracer/hooks/static_tls.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace tilesmith::trace {
namespace {

char** program_arguments = nullptr;

__attribute__((constructor)) void keep_arguments(int /*count*/, char** arguments) {
  program_arguments = arguments;
}

/// The last setting counts.
std::size_t reserve_in(const char* tunables) {
  const std::size_t place = std::string_view(tunables).rfind(kTlsTunable);
  if (place == std::string_view::npos) return kLateTlsBytes;
  return std::strtoul(tunables + place + std::strlen(kTlsTunable), nullptr, 0);
}

}  // namespace

void reserve_static_tls(std::size_t bytes) {
  static std::size_t needed = 0;
  needed += bytes;
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  if (tunables == nullptr) tunables = "";
  if (needed <= kUsualTlsBytes || needed + kLateTlsBytes <= reserve_in(tunables)) return;
  if (::getauxval(AT_BASE) == 0) return;  // The loader was run as a command, and has dropped its arguments.

  char* program = ::realpath("/proc/self/exe", nullptr);
  char* larger = nullptr;
  if (program != nullptr && ::asprintf(&larger, "%s%s%s%zu", tunables, *tunables != '\0' ? ":" : "",
                                       kTlsTunable, needed + kUsualTlsBytes + kLateTlsBytes) > 0) {
    if (::setenv("GLIBC_TUNABLES", larger, 1) == 0) ::execv(program, program_arguments);
    std::free(larger);
  }
  std::free(program);
}

}  // namespace tilesmith::trace
