#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilesmith::detail {

/// Throws the InputError "NAME:LINE: MESSAGE".
[[noreturn]] void refuse_line(const std::string& name, int line, std::string_view message);

/// Unpacks a gzipped file. Stops soon after the size limit, which `normalize_source` enforces.
std::string read_source(const std::filesystem::path& file);

/// Without a byte-order mark, and in UTF-8 if it was UTF-16.
std::string as_utf8(std::string bytes, const std::string& name);

/// The same text whichever editor saved it: without a byte-order mark, in UTF-8 if it was UTF-16, and with LF
/// at the end of every line. Other bytes are left as they are.
std::string normalize_source(std::string_view bytes, const std::string& name);

/// The bytes in the UTF-8 character that `text` starts with, or 0 if it starts with none.
std::size_t utf8_length(std::string_view text);

}  // namespace tilesmith::detail
