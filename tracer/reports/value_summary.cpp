#include "tracer/reports/value_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/profile/advice.hpp"
#include "reports/text_table.hpp"
#include "tracer/value_file.hpp"
#include "tracer/values/signature.hpp"

namespace tilesmith::values {
namespace {

/// Adds one process. Its numbers follow those of the processes before it.
class Merger {
 public:
  Merger(Json& all, std::string process)
      : all_(all),
        process_(std::move(process)),
        first_node_(all["nodes"].size()),
        first_object_(all["objects"].size()) {}

  void add(const Json& own) {
    all_["settings"] = own.at("settings");
    add_notes(own);
    for (const Json& node : own.at("nodes")) add_node(node);
    name_callers();
    for (const Json& object : own.at("objects")) add_object(object);
    for (Json edge : own.at("edges")) {
      edge.update({{"from", node_at(edge.at("from"))["id"]},
                   {"to", node_at(edge.at("to"))["id"]},
                   {"object", object_at(edge.at("object"))["id"]}});
      all_["edges"].push_back(std::move(edge));
    }
    for (const Json& finding : own.at("findings")) add_finding(finding);
  }

 private:
  const Json& node_at(const Json& id) const { return all_["nodes"].at(first_node_ + id.get<std::size_t>()); }
  const Json& object_at(const Json& id) const {
    return all_["objects"].at(first_object_ + id.get<std::size_t>());
  }

  void add_notes(const Json& own) {
    auto notes = own.at("notes").get<std::vector<std::string>>();
    for (const auto& [what, count] : own.at("unseen").items())
      notes.push_back(fmt::format("{} are not followed; there were {}", what, format_count(count)));
    if (const auto calls = own.at("sampled_calls").get<std::uint64_t>(); calls > 0) {
      notes.push_back(fmt::format(
          "the buffers of {} {} did not fit in {} of GPU memory, so what they change is from "
          "a sample; see --gpu-memory",
          format_count(calls), plural(calls, "call"), format_bytes(own["settings"].at("gpu_memory_bytes"))));
    }
    for (const std::string& note : notes) {
      if (!contains(all_["notes"], Json(note))) all_["notes"].push_back(note);
    }
  }

  void add_node(const Json& own) {
    const std::string name = own.at("name"), label = own.at("kind") == "kernel" ? bare_name(name) : name;
    const std::vector<std::string> places = places_in(own.at("path"), label);
    callers_[{label, places.front()}].emplace_back(all_["nodes"].size(), places);
    Json node{{"id", all_["nodes"].size()},
              {"process", process_},
              {"label", label},
              {"place", places.front()},
              {"caller", nullptr}};
    node.update(own);
    for (Json& id : node.at("freed_by")) id = first_node_ + id.get<std::size_t>();
    all_["nodes"].push_back(std::move(node));
  }

  /// Nodes on one line, as in a helper, are told apart by the first caller that they do not all share.
  void name_callers() {
    for (const auto& [line, nodes] : callers_) {
      const std::vector<std::string>& first = nodes.front().second;
      auto shared = std::ssize(first);
      for (const auto& [id, places] : nodes)
        shared = std::min(shared, std::ranges::mismatch(first, places).in1 - first.begin());
      for (const auto& [id, places] : nodes) {
        if (shared < std::ssize(places)) all_["nodes"][id]["caller"] = places[shared];
      }
    }
  }

  void add_object(Json object) {
    const Json& allocation = node_at(object.at("allocation"));
    const auto offset = object.at("offset").get<std::uint64_t>();
    const std::string name =
        place_text(allocation) + (offset > 0 ? fmt::format(" + {}", format_count(offset)) : "");
    object.update({{"id", all_["objects"].size()}, {"name", name}, {"allocation", allocation["id"]}});
    all_["objects"].push_back(std::move(object));
  }

  void add_finding(const Json& own) {
    const Json& node = node_at(own.at("node"));
    Json finding = finding_json(own.get<Observation>()), objects = Json::array();
    for (const Json& id : own.at("objects")) objects.push_back(object_at(id)["id"]);
    finding.update({{"time_us", own.at("time_us")},
                    {"node", node["id"]},
                    {"operation", node["label"]},
                    {"place", node["place"]},
                    {"caller", node["caller"]},
                    {"objects", objects},
                    {"times_seen", own.at("times_seen")},
                    {"twin", nullptr}});
    if (own.contains("twin")) {
      const Json& twin = object_at(own["twin"]);
      finding["twin"] = twin["id"];
      finding["evidence"] = fmt::format("{} {}object {}, allocated at {}", own["evidence"].get<std::string>(),
                                        objects == Json::array({twin["id"]}) ? "another instance of " : "",
                                        twin["id"].get<int>(), twin["name"].get<std::string>());
    }
    all_["findings"].push_back(std::move(finding));
  }

  Json& all_;
  std::string process_;
  std::size_t first_node_, first_object_;
  std::map<std::pair<std::string, std::string>, std::vector<std::pair<std::size_t, std::vector<std::string>>>>
      callers_;
};

}  // namespace

std::optional<Json> summarize(const trace::Trace& trace) {
  Json all{{"settings", nullptr}};
  for (const char* list : {"notes", "findings", "nodes", "objects", "edges"}) all[list] = Json::array();
  for (const trace::File& process : trace.processes) {
    try {
      if (const std::optional<Json> own = trace::read_values(process.path))
        Merger(all, trace::process_label(process)).add(*own);
    } catch (const Json::exception& error) {
      throw InputError(
          fmt::format("the values beside {} are damaged: {}", process.path.string(), error.what()));
    }
  }
  if (all["settings"].is_null()) return std::nullopt;
  auto& findings = all["findings"].get_ref<Json::array_t&>();
  std::ranges::stable_sort(findings, std::greater(), [](const Json& finding) {
    return std::pair<double, double>(finding["time_us"], finding["bytes"]);
  });
  return all;
}

}  // namespace tilesmith::values
