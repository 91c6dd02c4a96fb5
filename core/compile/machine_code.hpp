#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tilesmith {

/// The instructions of one function in a cubin. Empty if it has no such function.
std::span<const std::uint8_t> machine_code(std::span<const std::uint8_t> cubin, std::string_view symbol);

/// Whether the instruction at `offset` ends the threads that it is enabled for.
bool is_exit(std::span<const std::uint8_t> code, std::uint32_t offset);

}  // namespace tilesmith
