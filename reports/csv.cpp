#include "reports/csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tilesmith {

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
