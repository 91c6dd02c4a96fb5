#include "reports/values/value_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "core/trace/frame.hpp"
#include "core/trace/value_file.hpp"
#include "core/values/signature.hpp"
#include "reports/text_table.hpp"
#include "reports/values/advice.hpp"

namespace tilesmith::values {
namespace {

using trace::Frame;

/// A library's, or one that nvcc writes to launch `kernel`.
bool is_plumbing(const Frame& frame, const std::string& kernel) {
  const std::string function = bare_name(frame.function);
  const auto is_in = [&](const char* part) { return frame.file.find(part) != std::string::npos; };
  const bool is_runtime = function.starts_with("cuda") && (frame.file.empty() || is_in("/cuda_runtime"));
  return function == kernel || function.starts_with("__") || function.starts_with("libcudart") || is_runtime ||
         std::ranges::any_of(std::array{"/site-packages/", "/dist-packages/", "/lib/python3", "/include/c++/", "/thrust/", "/cub/", ".cudafe1."}, is_in);
}

/// The innermost frame of the program's own.
std::string place_of(const trace::CallPath& path, const std::string& kernel) {
  const auto is_own = [&](const Frame& frame) { return !is_plumbing(frame, kernel); };
  const auto file_name = [](const std::string& file) { return std::filesystem::path(file).filename().string(); };
  auto frame = std::ranges::find_if(path, [&](const Frame& one) { return one.line > 0 && is_own(one); });
  if (frame != path.end()) return fmt::format("{}:{}", file_name(frame->file), frame->line);
  frame = std::ranges::find_if(path, [&](const Frame& one) { return !one.function.empty() && is_own(one); });
  if (frame != path.end()) return fmt::format("{} ({}+{:#x})", bare_name(frame->function), file_name(frame->module), frame->offset);
  if (path.empty()) return "an unknown place";
  return path[0].line > 0 ? fmt::format("{}:{}", file_name(path[0].file), path[0].line) : fmt::format("{}+{:#x}", file_name(path[0].module), path[0].offset);
}

/// Adds one process. Its numbers follow those of the processes before it.
class Merger {
 public:
  Merger(Json& all, std::string process) : all_(all), process_(std::move(process)), first_node_(all["nodes"].size()), first_object_(all["objects"].size()) {}

  void add(const Json& own) {
    all_["settings"] = own.at("settings");
    add_notes(own);
    for (const Json& node : own.at("nodes")) add_node(node);
    for (const Json& object : own.at("objects")) add_object(object);
    for (Json edge : own.at("edges")) {
      edge.update({{"from", node_at(edge.at("from"))["id"]}, {"to", node_at(edge.at("to"))["id"]}, {"object", object_at(edge.at("object"))["id"]}});
      all_["edges"].push_back(std::move(edge));
    }
    for (const Json& finding : own.at("findings")) add_finding(finding);
  }

 private:
  const Json& node_at(const Json& id) const { return all_["nodes"].at(first_node_ + id.get<std::size_t>()); }
  const Json& object_at(const Json& id) const { return all_["objects"].at(first_object_ + id.get<std::size_t>()); }

  void add_notes(const Json& own) {
    auto notes = own.at("notes").get<std::vector<std::string>>();
    for (const auto& [what, count] : own.at("unseen").items()) notes.push_back(fmt::format("{} are not followed; there were {}", what, format_count(count)));
    if (const auto calls = own.at("sampled_calls").get<std::uint64_t>(); calls > 0) {
      notes.push_back(fmt::format("the buffers of {} calls did not fit in {} of GPU memory, so what they change is from a sample; see --gpu-memory",
                                  format_count(calls), format_bytes(own["settings"].at("gpu_memory_bytes"))));
    }
    for (const std::string& note : notes) {
      if (std::ranges::count(all_["notes"], Json(note)) == 0) all_["notes"].push_back(note);
    }
  }

  void add_node(const Json& own) {
    const std::string name = own.at("name"), label = own.at("kind") == "kernel" ? bare_name(name) : name;
    Json node{{"id", all_["nodes"].size()}, {"process", process_}, {"label", label}, {"place", place_of(own.at("path"), label)}};
    node.update(own);
    for (Json& id : node.at("freed_by")) id = first_node_ + id.get<std::size_t>();
    all_["nodes"].push_back(std::move(node));
  }

  void add_object(Json object) {
    const Json& allocation = node_at(object.at("allocation"));
    const auto offset = object.at("offset").get<std::uint64_t>();
    const std::string name = allocation["place"].get<std::string>() + (offset > 0 ? fmt::format(" + {}", format_count(offset)) : "");
    object.update({{"id", all_["objects"].size()}, {"name", name}, {"allocation", allocation["id"]}});
    all_["objects"].push_back(std::move(object));
  }

  void add_finding(const Json& own) {
    const Json& node = node_at(own.at("node"));
    Json finding = finding_json(own.get<Observation>()), objects = Json::array();
    for (const Json& id : own.at("objects")) objects.push_back(object_at(id)["id"]);
    finding.update({{"time_us", own.at("time_us")}, {"node", node["id"]}, {"operation", node["label"]}, {"place", node["place"]},
                    {"objects", objects}, {"times_seen", own.at("times_seen")}, {"twin", nullptr}});
    if (own.contains("twin")) {
      const Json& twin = object_at(own["twin"]);
      finding["twin"] = twin["id"];
      finding["evidence"] = fmt::format("{} object {}, from {}", own["evidence"].get<std::string>(), twin["id"].get<int>(), twin["name"].get<std::string>());
    }
    all_["findings"].push_back(std::move(finding));
  }

  Json& all_;
  std::string process_;
  std::size_t first_node_, first_object_;
};

}  // namespace

std::optional<Json> summarize(const trace::Trace& trace) {
  Json all{{"settings", nullptr}};
  for (const char* list : {"notes", "findings", "nodes", "objects", "edges"}) all[list] = Json::array();
  for (const trace::File& process : trace.processes) {
    try {
      if (const std::optional<Json> own = trace::read_values(process.path)) Merger(all, trace::process_label(process)).add(*own);
    } catch (const Json::exception& error) {
      throw InputError(fmt::format("the values beside {} are damaged: {}", process.path.string(), error.what()));
    }
  }
  if (all["settings"].is_null()) return std::nullopt;
  auto& findings = all["findings"].get_ref<Json::array_t&>();
  std::ranges::stable_sort(findings, std::greater(), [](const Json& finding) { return std::pair<double, double>(finding["time_us"], finding["bytes"]); });
  return all;
}

}  // namespace tilesmith::values
