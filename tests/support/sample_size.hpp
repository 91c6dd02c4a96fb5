#pragma once

namespace tilesmith::test {

/// The size of a sweep. Unoptimised and under the sanitizers, a case takes up to a hundred times as long.
template <class Size>
constexpr Size sample_size([[maybe_unused]] Size full, [[maybe_unused]] Size sanitized) {
#ifdef TILESMITH_SANITIZE
  return sanitized;
#else
  return full;
#endif
}

}  // namespace tilesmith::test
