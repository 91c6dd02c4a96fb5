#pragma once

#include <optional>

#include "core/base/json.hpp"
#include "tracer/trace.hpp"
#include "tracer/value_format.hpp"

namespace tilesmith::values {

/// The findings and the graph of all processes, as docs/values.md has them. Nothing without `--values`.
std::optional<Json> summarize(const trace::Trace& trace);

/// The findings of a trace. With `is_brief`, only the first few.
std::string findings_text(const Json& values, bool is_brief);

/// The value-flow graph, for Graphviz.
std::string graph_dot(const Json& values);

/// The program's own frames as "FILE:LINE", the innermost first. Without lines, it makes do with functions or
/// offsets. `kernel` is the bare name of what is launched. There is always one.
std::vector<std::string> places_in(const trace::CallPath& path, const std::string& kernel);

/// Of a node or a finding: "util.h:7", or "util.h:7 from main.cu:31".
std::string place_text(const Json& item);

}  // namespace tilesmith::values
