#pragma once

#include <string>
#include <vector>

namespace tilesmith {

/// A cell that a spreadsheet shows as this very text.
std::string text_cell(std::string text);

std::string csv_line(const std::vector<std::string>& cells);

}  // namespace tilesmith
