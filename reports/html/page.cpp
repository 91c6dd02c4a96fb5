#include "reports/html/page.hpp"

#include <nlohmann/json.hpp>

namespace tilesmith {

std::string format_page(const Json& data) {
  const std::map<std::string, std::string> files = embedded_page();
  std::string script;
  for (const char* name : {"dom.js", "table.js", "chart.js", "overview.js", "profile.js", "problem.js",
                           "runs.js", "trace.js", "values.js", "traces.js", "curves.js", "main.js"})
    script += files.at(name);

  std::string json;  // Without a `<`, nothing in it can end its element.
  for (const char letter : json_text(data))
    json += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);

  std::string page = files.at("page.html");
  const auto fill = [&page](std::string_view mark, const std::string& text) {
    page.replace(page.find(mark), mark.size(), text);
  };
  fill("@STYLE@", files.at("style.css"));
  fill("@SCRIPT@", script);
  fill("@DATA@", json);  // Last, as it may hold the other marks.
  return page;
}

}  // namespace tilesmith
