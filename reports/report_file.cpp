#include "reports/report_file.hpp"

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/trace/event.hpp"
#include "core/trace/value_settings.hpp"

namespace tilesmith {

void require_report_file(const std::filesystem::path& out) {
  namespace fs = std::filesystem;
  if (out.filename() == "trials.db" || out.extension() == trace::kExtension ||
      out.extension() == trace::kValuesExtension || (fs::exists(out) && !fs::is_regular_file(out)))
    throw InputError(out.string() + ": a report cannot replace this; name another file");
  require_folder_of(out);
}

void write_report(const std::string& text, const std::filesystem::path& out) {
  require_report_file(out);
  write_atomically(out, text);
}

}  // namespace tilesmith
