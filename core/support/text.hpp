#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilesmith {

/// Lower case without `-`, `_` or spaces: the form in which choices are compared.
std::string fold_spelling(std::string_view text);

/// The way out of a misspelling: "did you mean 'x'?" if one of `known` is near `word`, else a list of them.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

bool is_identifier(std::string_view text);

/// At most `limit` bytes of `text`, cut at a character boundary and marked with "..." if shortened.
std::string shorten(std::string_view text, std::size_t limit);

/// "3.2 GB", "512 bytes"
std::string format_bytes(double bytes);

}  // namespace tilesmith
