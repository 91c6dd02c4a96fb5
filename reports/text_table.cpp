#include "reports/text_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace tilesmith {
namespace {

std::size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string format_table(const std::vector<std::vector<std::string>>& rows, const std::string& alignment,
                         const std::string& indent) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths[i], characters_in(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line = indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters_in(row[i]), ' ');
      line += (alignment[i] == '>' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string format_time(double microseconds) {
  return fmt::format("{:.{}f} us", microseconds, microseconds < 10 ? 2 : microseconds < 100 ? 1 : 0);
}

std::string format_duration(double microseconds) {
  const auto [scale, unit] = microseconds < 999.5     ? std::pair(1.0, "us")
                             : microseconds < 999'500 ? std::pair(1e3, "ms")
                                                      : std::pair(1e6, "s");
  const double time = microseconds / scale;
  return fmt::format("{:.{}f} {}", time, time < 10 ? 2 : time < 100 ? 1 : 0, unit);
}

std::string percent(double share, int decimals) {
  const double scale = std::pow(10, decimals);
  return fmt::format("{:g}%", std::round(100 * share * scale) / scale);
}

std::string format_count(std::uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string hanging(std::string text, const std::string& indent) {
  for (std::size_t at = 0; (at = text.find('\n', at)) != std::string::npos;) text.insert(++at, indent);
  return text;
}

// An apostrophe keeps a spreadsheet from running text as a formula.
std::string text_cell(std::string text) {
  const std::size_t start = text.find_first_not_of(" \n");
  if (start != std::string::npos && std::string_view("=+-@\t\r").find(text[start]) != std::string_view::npos)
    text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string csv_line(const std::vector<std::string>& cells) {
  return fmt::format("{}\n", fmt::join(cells, ","));
}

}  // namespace tilesmith
