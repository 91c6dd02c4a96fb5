#include "core/config/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/base/lists.hpp"
#include "core/base/task_queue.hpp"
#include "core/base/text.hpp"
#include "core/compile/definers.hpp"
#include "core/config/array_files.hpp"
#include "core/config/detail/source_text.hpp"
#include "core/config/json_reader.hpp"
#include "core/config/layer.hpp"
#include "core/config/network.hpp"
#include "core/config/pipeline.hpp"
#include "core/config/t1/translation.hpp"
#include "core/config/toml.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

void require_few_problems(std::size_t count, const Field& field) {
  constexpr std::size_t kMost = 10'000;
  if (count > kMost) field.fail(fmt::format("a config can have at most {} problems; split it", kMost));
}

/// One value for each swept key, and the suffix that these give the problem's name.
struct SweepPoint {
  std::map<std::string, Field> values;
  std::string suffix;
};

std::string sweep_label(const Field& value) {
  if (value.is_string()) return value.as_string();
  if (value.json().is_number()) return fmt::format("{}", value.as_number());
  if (!value.is_list()) return json_text(value.json());
  return fmt::to_string(fmt::join(transformed(value.items(), sweep_label), "x"));
}

/// The product of `axes`, each a list.
std::vector<SweepPoint> expand_sweep(const std::vector<Field>& axes) {
  std::vector<SweepPoint> points(1);
  for (const Field& axis : axes) {
    if (!axis.is_list() || axis.json().empty()) axis.fail("expected a list with at least one value");
    require_few_problems(points.size() * axis.json().size(), axis);
    std::vector<SweepPoint> longer;
    for (const SweepPoint& point : points) {
      for (const Field& value : axis.items()) {
        SweepPoint& next = longer.emplace_back(point);
        next.values.emplace(axis.key(), value);
        next.suffix += fmt::format("/{}={}", axis.key(), sweep_label(value));
      }
    }
    points = std::move(longer);
  }
  return points;
}

class ProblemReader {
 public:
  ProblemReader(std::filesystem::path folder, const Catalog& catalog, const DeviceInfo& device,
                bool deterministic)
      : folder_(std::move(folder)),
        catalog_(catalog),
        device_(device),
        deterministic_(deterministic),
        layers_(device) {}

  void read_layer(const Field& table) {
    const CatalogEntry& plugin = catalog_.find(table.at("plugin"));
    std::vector<std::string> keys = key_names(plugin);
    if (const auto sweep = table.find("sweep")) sweep->allow_only(keys);
    // A plugin's own key of the same name comes first.
    const auto given = [&](const std::string& key) {
      return contains(keys, key) ? std::nullopt : table.find(key);
    };
    const std::optional<Field> files = given("files"), occurrences = given("occurrences");
    keys.insert(keys.end(), keys_of("layer").begin(), keys_of("layer").end());
    table.allow_only(keys);

    std::vector<Field> axes = table.members_of("sweep");
    for (const Field& axis : axes) {
      if (table.find(axis.key())) axis.fail("this key is also set outside `sweep`; remove one of the two");
    }
    for (const Field& key : plugin.keys) {
      const auto field = table.find(key.at("name").as_string());
      if (field && field->is_list() && key.bool_or("dynamic", false)) axes.push_back(*field);
    }
    for (const SweepPoint& point : expand_sweep(axes)) {
      layer_tasks_.start([=, this, &plugin]() -> TaskQueue::Ending {
        Problem problem;
        layers_.read(plugin, table, point.values, problem);
        return [=, this, problem = std::move(problem)]() mutable {
          if (files) attach_layer_files(*files, folder_, problem);
          if (occurrences) problem.occurrences = occurrences->as_integer(1);
          add_layer(std::move(problem), table, point);
        };
      });
    }
  }

  /// Layers are read side by side. This adds those that are under way, or throws what the first of them
  /// threw.
  void catch_up() { layer_tasks_.end_all(); }

  void read_kernel(const Field& table) {
    catch_up();
    std::vector<Field> axes;
    const auto dynamic = transformed(table.items_of("dynamic"), &Field::as_string);
    for (const Field& size : table.members_of("problem")) {
      if (size.is_list() && contains(dynamic, size.key())) axes.push_back(size);
    }
    // A library's headers take seconds to read, and the reference and each size ask for them again.
    std::map<std::pair<std::array<std::vector<std::string>, 3>, bool>, std::shared_ptr<const Sources>> known;
    const SourceFinder find_sources = [this, &known](const SourceRequest& request) {
      const std::vector<std::string> macros = request.macros();
      auto& sources = known[{{request.files, request.include_dirs, macros}, request.is_relocatable}];
      if (sources) return sources;
      std::vector<std::filesystem::path> include_dirs;
      for (const std::string& dir : request.include_dirs) {
        if (!std::filesystem::is_directory(include_dirs.emplace_back(folder_ / dir))) {
          throw InputError(
              fmt::format("'{}' in `include_dirs` is not a folder; paths are relative to the config", dir));
        }
      }
      const auto files =
          transformed(request.files, [this](const std::string& file) { return folder_ / file; });
      const auto read = request.is_relocatable ? read_relocatable_sources : read_sources;
      return sources = std::make_shared<const Sources>(
                 read(files.front(), include_dirs, {files.begin() + 1, files.end()}, macros));
    };
    for (const SweepPoint& point : expand_sweep(axes)) {
      Problem problem{.families = {read_description(table, device_, find_sources, point.values)},
                      .searched = {0}};
      attach_array_files(table, folder_, problem);
      if (const auto occurrences = table.find("occurrences"))
        problem.occurrences = occurrences->as_integer(1);
      Json single = table.json();
      for (const auto& [key, value] : point.values) single["problem"][key] = value.json();
      problem.sizes = json_text(single.value("problem", Json::object()));
      add(std::move(problem), table, point, std::move(single));
    }
  }

  /// After all layers and kernels.
  void read_network_table(const Field& table) {
    std::vector<Field> axes;
    for (const char* key : {"batch", "length"}) {
      if (const auto sizes = table.find(key); sizes && sizes->is_list()) axes.push_back(*sizes);
    }
    for (const SweepPoint& point : expand_sweep(axes)) {
      const auto size = [&](const std::string& key) {
        const auto field = point.values.contains(key) ? point.values.at(key) : table.find(key);
        return field ? field->as_integer(1, INT32_MAX) : 1;
      };
      Json single = table.json();
      single["batch"] = size("batch");
      if (table.find("length")) single["length"] = size("length");
      Problem problem = read_network(table, size("batch"), size("length"), folder_, problems_, device_);
      add(std::move(problem), table, point, std::move(single));
    }
  }

  /// After all networks too.
  void read_pipeline_table(const Field& table) {
    const auto [memories, is_swept] = pipeline_memories(table);
    for (const std::string& memory : memories) {
      Json single = table.json();
      single["memory"] = memory;
      add(read_pipeline(table, memory, problems_, device_), table, {{}, is_swept ? "/memory=" + memory : ""},
          std::move(single));
    }
  }

  std::vector<Problem> finish() && { return std::move(problems_); }

 private:
  void add_layer(Problem problem, const Field& table, const SweepPoint& point) {
    Json single = table.json();
    single.erase("sweep");
    for (const auto& [key, value] : point.values) single[key] = value.json();
    add(std::move(problem), table, point, std::move(single));
  }

  void add(Problem problem, const Field& table, const SweepPoint& point, Json single) {
    const bool is_unnamed = problem.pipeline && !table.find("name");
    const Field name = is_unnamed ? table : table.at("name");
    const std::string stem = is_unnamed ? problem.pipeline->name : name.as_string();
    problem.name = stem + point.suffix;
    problem.where = fmt::format("{} '{}'", table.where(), problem.name);
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
    if (stem.empty() || std::ranges::any_of(problem.name, is_control)) {
      name.fail("expected a name that is not empty and has no control characters");
    }
    if (!names_.insert(problem.name).second)
      name.fail(fmt::format("two problems are named '{}'; rename one", problem.name));
    require_few_problems(problems_.size() + 1, table);
    if (problem.searched.empty()) table.fail("no family offers all the values in `params`; widen them");
    if (deterministic_) {
      std::erase_if(problem.searched,
                    [&](std::size_t place) { return !problem.families[place].deterministic; });
      if (problem.searched.empty())
        table.fail("its kernels are not deterministic; set deterministic = false in [search]");
    }
    single["name"] = problem.name;
    problem.table = json_text(single);
    problems_.push_back(std::move(problem));
  }

  std::filesystem::path folder_;
  const Catalog& catalog_;
  const DeviceInfo& device_;
  bool deterministic_;
  LayerReader layers_;
  std::set<std::string> names_;
  std::vector<Problem> problems_;
  /// A plugin answers one thread at a time, so more would only wait. It comes last, as its tasks use the
  /// rest.
  TaskQueue layer_tasks_{8};
};

}  // namespace

Config::Config(const std::filesystem::path& file, const std::vector<std::string>& strategies,
               const Json* root)
    : file_(file) {
  document_ = std::make_shared<const Document>(root != nullptr ? Document{file.string(), *root}
                                                               : read_document(strategies));
  const Field top(*document_);
  if (const auto format = top.find("format"); format && format->as_integer(1) > kConfigFormat) {
    format->fail(fmt::format("this tilesmith reads formats up to {}; use a newer one", kConfigFormat));
  }
  top.allow_only(keys_of(""));
  const Document defaults{document_->name, Json::object(), {}};
  settings = read_settings(top.find("search").value_or(Field(defaults)), strategies);
  if (top.items_of("layer").empty() && top.items_of("kernel").empty()) {
    top.fail("there is nothing to tune; add a [[layer]] or a [[kernel]]");
  }
}

Document Config::read_document(const std::vector<std::string>& strategies) {
  const std::string bytes = detail::read_source(file_),
                    text = detail::normalize_source(bytes, file_.string());
  // No TOML begins with a brace.
  if (const std::size_t first = text.find_first_not_of(" \t\r\n");
      first == std::string::npos || text[first] != '{')
    return parse_toml(bytes, file_.string());

  const auto try_reading = [this](const Document& document) {
    const Catalog catalog({});
    const DeviceInfo device = typical_device();
    ProblemReader(file_.parent_path(), catalog, device, true)
        .read_kernel(Field(document).at("kernel").items().front());
  };
  t1::Translation translation =
      t1::translate(parse_json(text, file_.string()), file_.parent_path(), strategies, try_reading);
  notes_ = std::move(translation.notes);
  trial_share_ = translation.trial_share;
  return std::move(translation.document);
}

const Json& Config::root() const {
  return document_->root;
}

std::vector<Problem> Config::problems(const Catalog& catalog, const DeviceInfo& device) const {
  ProblemReader reader(file_.parent_path(), catalog, device, settings.deterministic);
  try {
    for (const Field& section : Field(*document_).members()) {
      for (const Field& table : section.items()) {
        if (section.key() == "layer") reader.read_layer(table);
        if (section.key() == "kernel") reader.read_kernel(table);
      }
    }
  } catch (const InputError&) {
    reader.catch_up();  // The first fault in the file is the one to report.
    throw;
  }
  reader.catch_up();
  for (const Field& table : Field(*document_).items_of("network")) reader.read_network_table(table);
  for (const Field& table : Field(*document_).items_of("pipeline")) reader.read_pipeline_table(table);
  return std::move(reader).finish();
}

std::vector<const Problem*> select_problems(const std::vector<Problem>& problems,
                                            const std::vector<std::string>& only) {
  return transformed(select_by_name(transformed(problems, &Problem::name), only),
                     [&](std::size_t place) { return &problems[place]; });
}

}  // namespace tilesmith
