#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tracer/reports/value_summary.hpp"
#include "tracer/values/signature.hpp"

namespace tilesmith::values {
namespace {

/// A framework's, or one that nvcc writes to launch `kernel`.
bool is_plumbing(const trace::Frame& frame, const std::string& kernel) {
  const auto is_in = [&](const char* part) { return frame.file.find(part) != std::string::npos; };
  if (frame.module.empty())
    return is_in("-packages/torch/") || is_in("-packages/triton/") || is_in("-packages/cupy/") ||
           is_in("<frozen ");
  const std::string function = bare_name(frame.function);
  // A call that is inlined from the runtime's headers can bear its caller's name.
  const bool is_runtime = (function.starts_with("cuda") && frame.file.empty()) || is_in("/cuda_runtime");
  return function == kernel || function.starts_with("__") || function.starts_with("libcudart") ||
         is_runtime ||
         std::ranges::any_of(std::array{"/include/c++/", "/thrust/", "/cub/", ".cudafe1."}, is_in);
}

std::string place_of(const trace::Frame& frame) {
  const auto file_name = [](const std::string& file) {
    return std::filesystem::path(file).filename().string();
  };
  if (frame.line > 0) return fmt::format("{}:{}", file_name(frame.file), frame.line);
  const std::string offset = fmt::format("{}+{:#x}", file_name(frame.module), frame.offset);
  return frame.function.empty() ? offset : fmt::format("{} ({})", bare_name(frame.function), offset);
}

}  // namespace

std::vector<std::string> places_in(const trace::CallPath& path, const std::string& kernel) {
  std::vector<std::string> places;
  for (const bool needs_line : {true, false}) {
    for (const trace::Frame& frame : path) {
      if ((needs_line ? frame.line > 0 : !frame.function.empty()) && !is_plumbing(frame, kernel))
        places.push_back(place_of(frame));
    }
    if (!places.empty()) return places;
  }
  const auto is_callers = [](const trace::Frame& frame) {
    return frame.module.find("/libcudart") == std::string::npos;
  };
  const auto caller = std::ranges::find_if(path, is_callers);
  return {caller == path.end() ? "an unknown place" : place_of(*caller)};
}

std::string place_text(const Json& item) {
  return item["place"].get<std::string>() +
         (item["caller"].is_null() ? "" : " from " + item["caller"].get<std::string>());
}

}  // namespace tilesmith::values
