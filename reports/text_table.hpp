#pragma once

#include <string>
#include <vector>

namespace tilesmith {

/// Lines up `rows` in columns. `alignment` has a `<` or a `>` for each column.
std::string format_table(const std::vector<std::vector<std::string>>& rows, const std::string& alignment,
                         const std::string& indent = "");

/// "26.1 us", "1848 us": about three digits.
std::string format_time(double microseconds);

/// `text` with `indent` before each line but the first.
std::string hanging(std::string text, const std::string& indent);

}  // namespace tilesmith
