#pragma once

#include <string>
#include <string_view>

namespace tilesmith {

/// A 128-bit hash as 32 hex digits. It is stored in runs and caches, so it must never change.
std::string digest(std::string_view bytes);

}  // namespace tilesmith
