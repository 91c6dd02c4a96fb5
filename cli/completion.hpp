#pragma once

#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace tilesmith::cli {

/// The script that makes `shell` ask the program for completions.
std::string completion_script(const std::string& shell);

/// What the last of `words` may become: one line for each offer, with a tab before its help.
/// Nothing means that the shell should offer file names.
std::string complete(const CLI::App& app, std::vector<std::string> words);

}  // namespace tilesmith::cli
