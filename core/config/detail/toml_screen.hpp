#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilesmith::detail {

/// TOML that is safe to hand to toml11. It means what its source meant, but differs in three ways:
/// - Comments are gone, so their encoding does not matter.
/// - Each element of an array has its own line, as toml11 3.7 reads the whole line again for every value.
/// - An empty array holds a time of day, as 3.7 crashes when a later key reaches into an empty array. No
///   date or time of the user's gets this far, so that one is easy to drop.
struct ScreenedToml {
  struct Line {
    std::size_t offset;  ///< In `text`.
    int source_line;
  };

  std::string text;
  std::vector<Line> lines;
};

/// Refuses, in one pass over normalized text, what toml11 would crash on, silently change or explain badly.
/// The rest of the grammar is left to toml11.
ScreenedToml screen_toml(std::string_view source, const std::string& name);

}  // namespace tilesmith::detail
