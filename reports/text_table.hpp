#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilesmith {

/// Lines up `rows` in columns. `alignment` has a `<` or a `>` for each column.
std::string format_table(const std::vector<std::vector<std::string>>& rows, const std::string& alignment,
                         const std::string& indent = "");

/// "26.1 us", "1848 us": about three digits.
std::string format_time(double microseconds);

/// "26.1 us", "1.85 ms", "12.0 s": three digits.
std::string format_duration(double microseconds);

/// "62.5%", with no more digits than it needs.
std::string percent(double share, int decimals = 1);

/// "4,356"
std::string format_count(std::uint64_t count);

/// `text` with `indent` before each line but the first.
std::string hanging(std::string text, const std::string& indent);

/// A cell that a spreadsheet shows as this very text.
std::string text_cell(std::string text);

std::string csv_line(const std::vector<std::string>& cells);

}  // namespace tilesmith
