#pragma once

#include <filesystem>
#include <string>

namespace tilesmith {

/// The bytes of a plain or gzipped file. A fault, or more than `most_bytes`, is an InputError.
std::string read_maybe_gzipped(const std::filesystem::path& file,
                               std::size_t most_bytes = std::size_t{2} << 30);

}  // namespace tilesmith
