#include "reports/init_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/lists.hpp"
#include "reports/text_table.hpp"

namespace tilesmith::init {
namespace {

/// Counting from 1. A file's name may hold anything, so it is passed over.
std::vector<int> lines_with(const std::string& config, const std::string& mark) {
  std::vector<int> numbers;
  std::istringstream lines(config);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const bool is_path = line.starts_with("source") || line.starts_with("include_dirs");
    if (!is_path && line.find(mark) != std::string::npos) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

Json summary_json(const Sketch& sketch, const std::string& config, const std::filesystem::path& out) {
  Json kernels = Json::array();
  for (const KernelHead& head : sketch.kernels) {
    kernels.push_back({{"name", head.name},
                       {"place", head.place},
                       {"template_parameters", transformed(head.template_parameters, &Declared::text)},
                       {"parameters", transformed(head.parameters, &Declared::text)},
                       {"chosen", head.name == sketch.head.name && head.place == sketch.head.place}});
  }
  Json guessed = Json::array();
  for (const Knob& knob : sketch.knobs) {
    if (knob.is_guess) guessed.push_back(knob.name);
  }
  return {{"kernels", kernels},
          {"entry", sketch.entry},
          {"out", out.string()},
          {"guessed_values", guessed},
          {"guesses", lines_with(config, kGuessMark)},
          {"to_fill_in", lines_with(config, kBlankMark)}};
}

std::string summary_text(const Json& summary) {
  const auto listed = [](const Json& list) {
    return fmt::format("{}", fmt::join(list.get<std::vector<std::string>>(), ", "));
  };
  std::vector<std::vector<std::string>> rows;
  for (const Json& kernel : summary["kernels"]) {
    const std::string holes = listed(kernel["template_parameters"]);
    rows.push_back({fmt::format("{} {}", kernel["chosen"] ? '*' : ' ', rows.size() + 1), kernel["place"],
                    fmt::format("{}{}({})", kernel["name"].get<std::string>(),
                                holes.empty() ? "" : "<" + holes + ">", listed(kernel["parameters"]))});
  }
  std::string text = rows.empty() ? "" : format_table(rows, "<<<") + '\n';
  text += fmt::format("Wrote {} for {}.{}\n", summary["out"].get<std::string>(),
                      summary["entry"].get<std::string>(),
                      rows.size() > 1 ? " To pick another kernel, use --kernel." : "");
  if (!summary["guessed_values"].empty())
    text += fmt::format("The source gives no value for {}, so the config has a guess.\n",
                        listed(summary["guessed_values"]));
  if (const std::vector<int> blanks = summary["to_fill_in"]; !blanks.empty())
    text += fmt::format("Complete what is marked FILL IN, on line {}.\n", fmt::join(blanks, " and line "));
  return text + "Check the lines marked GUESS, name a reference, and then run `tilesmith tune` on it.\n";
}

}  // namespace tilesmith::init
