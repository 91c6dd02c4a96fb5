#pragma once

#include <optional>

#include "tracer/sampling/records.hpp"

namespace tilesmith::trace {

/// Up to `bytes` of another process, which runs on meanwhile. If there are fewer, `errno` may say why.
std::string read_memory(std::uint32_t pid, std::uint64_t address, std::size_t bytes);

/// What was added to the addresses of `file` to give this mapping of it. Nothing unless it is an ELF file.
std::optional<std::uint64_t> load_bias(const record::Mapping& mapping, const std::string& file);

}  // namespace tilesmith::trace
