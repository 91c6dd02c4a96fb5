#pragma once

#include <cstddef>

// An audited loader reserves static thread-local memory before it knows what the program's libraries need.
// The reserve comes out of every thread's stack, so it cannot simply be large.

namespace tilesmith::trace {

/// It sets the reserve, in GLIBC_TUNABLES.
inline constexpr const char* kTlsTunable = "glibc.rtld.optional_static_tls=";

/// The first is glibc's default, for libraries that are opened later. The second is for those that most
/// programs start with.
inline constexpr std::size_t kLateTlsBytes = 512, kUsualTlsBytes = 512;

/// For each library that the program starts with. If the reserve is too small, this executes the program anew
/// with a larger one. None of its code has run by then.
void reserve_static_tls(std::size_t bytes);

}  // namespace tilesmith::trace
