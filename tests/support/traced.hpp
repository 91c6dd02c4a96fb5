#pragma once

#include "tests/support/sandbox.hpp"

namespace tilesmith::test {

/// `trace` of scripted_program.cpp with these steps.
inline std::vector<std::string> trace_command(const std::string& folder,
                                              const std::vector<std::string>& steps,
                                              const std::vector<std::string>& flags = {"--json", "--force"}) {
  std::vector<std::string> command{"trace", "--out", folder};
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"--", (build_dir() / "tests/scripted_program").string()});
  command.insert(command.end(), steps.begin(), steps.end());
  return command;
}

/// One column of a trace's table, by the rows' names.
inline nlohmann::json column(const Json& table, const char* key) {
  nlohmann::json values = nlohmann::json::object();
  for (const Json& row : table) values[row["name"].get<std::string>()] = row[key];
  return values;
}

}  // namespace tilesmith::test
