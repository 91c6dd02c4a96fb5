#include "reports/html/page.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

namespace tilesmith {

std::string format_page(const Json& data) {
  const std::map<std::string, std::string> files = embedded_page();
  std::string script;
  for (const char* name :
       {"dom.js", "table.js", "chart.js", "overview.js", "profile.js", "problem.js", "network.js", "runs.js",
        "trace.js", "flame.js", "values.js", "traces.js", "curves.js", "main.js"})
    script += files.at(name);

  std::string page = files.at("page.html");
  boost::replace_first(page, "@STYLE@", files.at("style.css"));
  boost::replace_first(page, "@SCRIPT@", script);
  // Last, as it may hold the other marks. Without a `<`, nothing in it can end its element.
  return boost::replace_first_copy(page, "@DATA@", boost::replace_all_copy(json_text(data), "<", "\\u003c"));
}

}  // namespace tilesmith
