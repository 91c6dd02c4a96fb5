#include "core/config/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/arena.hpp"
#include "core/config/layer.hpp"
#include "core/config/network_link.hpp"
#include "core/kernel/reading/document.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

constexpr std::int64_t kMostItems = INT32_MAX, kMostThreads = 256, kMostChunks = 1024, kMostLayers = 256;

/// What `layers` calls a layer, a kernel or a network, and what an export calls any problem.
std::string name_without_size(const Problem& problem) {
  return problem.pipeline  ? problem.pipeline->name
         : problem.network ? problem.network->name
                           : layer_name(problem.name, problem.families.front());
}

class PipelineReader {
 public:
  PipelineReader(const Field& table, const std::vector<Problem>& problems)
      : table_(table), problems_(problems) {
    const std::vector<Field> layers = table.at("layers").items();
    if (layers.empty() || std::ssize(layers) > kMostLayers)
      table.at("layers").fail(
          fmt::format("name 1 to {} layers, in the order in which they run", kMostLayers));
    for (const Field& layer : layers) add_layer(layer);
    const auto items = table.find("items");
    made_.items = items ? items->as_integer(1, kMostItems) : *tuned_sizes_.rbegin();
    made_.shuffles = table.bool_or("shuffle", false);
    // The fixture and the copies alone, and three chains: the layers alone, the baseline and a finalist.
    made_.item_bytes = 6 * links_.front().input.bytes() + 4 * links_.back().output.bytes();
    for (const Link& link : links_) made_.item_bytes += 3 * link.output.bytes();
    made_.item_bytes += 3 * static_cast<std::int64_t>(arena_bytes_);
    choose_chunks();
  }

  Problem read(const std::string& memory, const DeviceInfo& device) && {
    made_.name = table_.string_or("name", "pipeline");
    const std::string suffix = "/memory=" + memory;  // As best.toml names it.
    if (made_.name.ends_with(suffix)) made_.name.resize(made_.name.size() - suffix.size());
    made_.pinned = memory == "pinned";
    require_own_name();
    const Json params = parameters();
    add_given_chunks(params["CHUNK"]);
    Problem problem{.pipeline = made_};
    problem.sizes = json_text(
        {{"layers", made_.layers}, {"items", made_.items}, {"memory", memory}, {"shuffle", made_.shuffles}});
    for (std::size_t i = 0; i < kPipelineFamilies.size(); ++i) {
      const Document family{table_.where(), describe(i, params), {}};
      problem.families.push_back(read_description(Field(family), device, {}));
      problem.families.back().evidence = Evidence::reference;
    }
    problem.searched = chosen_families(table_, problem.families);
    return problem;
  }

 private:
  void add_layer(const Field& field) {
    std::vector<std::string> names;
    std::optional<Link> link;
    made_.problems.emplace_back();
    const auto blaming = [&field](const auto& action) {
      try {
        action();
      } catch (const InputError& error) {
        field.fail(fmt::format("'{}' cannot be in this pipeline: {}", field.as_string(), error.what()));
      }
    };
    for (const Problem& problem : problems_) {
      if (problem.pipeline) continue;
      const Description& family = problem.families.front();
      const std::string name = name_without_size(problem);
      if (names.empty() || names.back() != name) names.push_back(name);
      if (name != field.as_string()) continue;
      blaming([&] {
        const Link own = problem.network ? link_of(*problem.network) : link_of(family);
        if (link && Json(own) != Json(*link)) throw InputError("its sizes differ in their weights or items");
        link = own;
      });
      if (problem.network && made_.problems.back().empty())
        arena_bytes_ += plan_arena(*problem.network, problem.network->running_order({})).bytes;
      tuned_sizes_.insert(family.size);
      made_.problems.back().push_back(problem.name);
    }
    if (!link)
      field.fail(
          fmt::format("there is no layer '{}'; {}", field.as_string(), suggestion(field.as_string(), names)));
    if (!links_.empty()) blaming([&] { require_joint(links_.back(), *link); });
    links_.push_back(*link);
    made_.layers.push_back(field.as_string());
  }

  /// An export has one set of functions for each name.
  void require_own_name() const {
    for (const Problem& problem : problems_) {
      const auto& other = problem.pipeline;
      if (name_without_size(problem) != made_.name) continue;
      if (other && other->layers == made_.layers && other->shuffles == made_.shuffles &&
          other->pinned != made_.pinned)
        continue;
      table_.find("name").value_or(table_).fail(
          fmt::format("there is already a {} named '{}'; give this pipeline another `name`",
                      problem.is_composite() ? problem.kind() : "layer", made_.name));
    }
  }

  /// A few will do, where there are many.
  void add_given_chunks(const Json& given) {
    constexpr std::size_t kFew = 16;
    std::set<std::int64_t> chunks(made_.chunks.begin(), made_.chunks.end());
    for (std::size_t i = 0; i < kFew; ++i)
      chunks.insert(given[(given.size() - 1) * (i + 1) / kFew].get<std::int64_t>());
    made_.chunks.assign(chunks.begin(), chunks.end());
  }

  /// All items, half of them and so on, and the sizes that the layers are tuned for.
  void choose_chunks() {
    constexpr std::int64_t kMostParts = 128, kStep = 16;  // Round chunks keep the copies aligned.
    std::set<std::int64_t> chunks{made_.items};
    for (std::int64_t parts = 2; parts <= kMostParts; parts *= 2) {
      const std::int64_t chunk = (made_.items + parts - 1) / parts;
      chunks.insert(chunk > 4 * kStep ? round_up(chunk, kStep) : chunk);
    }
    for (const std::int64_t size : tuned_sizes_) {
      if (size <= made_.items && made_.items / size <= kMostChunks) chunks.insert(size);
    }
    made_.chunks.assign(chunks.begin(), chunks.end());
  }

  /// What `params` gives for a whole number, if it does.
  void read_numbers(const std::string& name, std::int64_t least, std::int64_t most, Json& params) const {
    const auto field = table_.at("params").find(name);
    if (!field) return;
    params[name] = read_parameter_values(*field, Scope());
    for (const Json& value : params[name]) {
      if (!value.is_number_integer() || value < least || value > most)
        field->fail(
            fmt::format("expected whole numbers from {} to {}, not {}", least, most, json_text(value)));
    }
  }

  Json parameters() const {
    Json params{{"CHUNK", made_.chunks}, {"GRAPH", {false, true}}, {"THREADS", {0, 1, 2, 4, 8, 16}}};
    if (made_.pinned && !made_.shuffles) params["THREADS"] = {0};
    if (made_.shuffles) params["SHUFFLE"] = made_.pinned ? Json{"gpu", "host"} : Json::array({"host"});
    const auto given = table_.find("params");
    if (!given) return params;

    std::vector<std::string> names;
    for (const auto& param : params.items()) names.push_back(param.key());
    given->allow_only(names);
    read_numbers("CHUNK", 1, made_.items, params);
    read_numbers("THREADS", 0, kMostThreads, params);
    if (const auto graph = given->find("GRAPH"))
      params["GRAPH"] = transformed(graph->items(), &Field::as_bool);
    if (const auto shuffle = given->find("SHUFFLE"))
      params["SHUFFLE"] = transformed(shuffle->items(), [](const Field& item) {
        return item.as_choice({"gpu", "host"});
      });
    for (const Field& field : given->members()) {
      if (params[field.key()].empty()) field.fail("there are no values; give at least one");
    }
    return params;
  }

  /// A usual chunk, with the fewest threads and with the most. Those that break a rule are skipped.
  Json starts(std::size_t family, const Json& params) const {
    const auto parts = static_cast<double>(family == 0 ? 1 : 8);
    const auto distance = [&](std::int64_t chunk) {
      return std::abs(std::log(parts * static_cast<double>(chunk) / static_cast<double>(made_.items)));
    };
    const auto chunks = params["CHUNK"].get<std::vector<std::int64_t>>();
    const auto threads = params["THREADS"].get<std::vector<std::int64_t>>();
    Json made = Json::array();
    for (const std::int64_t count : {std::ranges::min(threads), std::ranges::max(threads)}) {
      Json start{{"CHUNK", std::ranges::min(chunks, {}, distance)},
                 {"GRAPH", params["GRAPH"].back()},
                 {"THREADS", count}};
      if (made_.shuffles)
        start["SHUFFLE"] = count == 0 ? params["SHUFFLE"].front() : params["SHUFFLE"].back();
      made.push_back(std::move(start));
    }
    return made;
  }

  Json describe(std::size_t family, const Json& params) const {
    Json rules = Json::array();
    const auto require = [&rules](const std::string& rule, const char* why) {
      rules.push_back({{"rule", rule}, {"why", why}});
    };
    if (family > 0)
      require(family == 1 ? "CHUNK < items" : fmt::format("{} * CHUNK < items", family),
              "a buffer would stay empty");
    if (made_.shuffles)
      require("(SHUFFLE == 'host') == (THREADS > 0)",
              "threads shuffle as they copy; without them, the GPU needs memory = \"pinned\"");
    if (made_.shuffles && !made_.pinned) require("SHUFFLE == 'host'", "the GPU needs memory = \"pinned\"");
    return {{"name", kPipelineFamilies.at(family)},
            {"problem", {{"items", made_.items}, {"item_bytes", made_.item_bytes}}},
            {"params", params},
            {"constraints", rules},
            {"start", starts(family, params)},
            {"space_only", "it is a pipeline"}};
  }

  const Field& table_;
  const std::vector<Problem>& problems_;
  PipelineProblem made_;
  std::vector<Link> links_;
  std::size_t arena_bytes_ = 0;  ///< Of its networks, for one item.
  std::set<std::int64_t> tuned_sizes_;
};

}  // namespace

std::pair<std::vector<std::string>, bool> pipeline_memories(const Field& table) {
  table.allow_only(keys_of("pipeline"));
  const auto field = table.find("memory");
  if (!field) return {kMemoryKinds, true};
  std::vector<std::string> memories;
  for (const Field& item : field->items()) add_once(memories, item.as_choice(kMemoryKinds, kMemoryAliases));
  if (memories.empty()) field->fail("the list is empty; name one, or remove it");
  return {memories, field->is_list()};
}

Problem read_pipeline(const Field& table, const std::string& memory, const std::vector<Problem>& layers,
                      const DeviceInfo& device) {
  return PipelineReader(table, layers).read(memory, device);
}

}  // namespace tilesmith
