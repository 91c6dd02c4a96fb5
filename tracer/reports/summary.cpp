#include "tracer/reports/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"
#include "reports/or_null.hpp"
#include "tracer/reports/flame_graph.hpp"
#include "tracer/reports/idle_gaps.hpp"
#include "tracer/reports/tables.hpp"
#include "tracer/reports/value_summary.hpp"

namespace tilesmith::trace {
namespace {

constexpr std::size_t kBins = 200;

/// The time that at least one of some events covers. They are added in the order of their starts.
class Coverage {
 public:
  void add(const Event& event) {
    if (spans_.empty() || event.start > spans_.back().second) spans_.emplace_back(event.start, event.end);
    spans_.back().second = std::max(spans_.back().second, event.end);
  }

  std::uint64_t start() const { return spans_.front().first; }
  std::uint64_t end() const { return spans_.back().second; }

  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const auto& [start, end] : spans_) sum += end - start;
    return sum;
  }

  /// The share that is covered of each of kBins steps.
  std::vector<double> shares(std::uint64_t origin, std::uint64_t step) const {
    std::vector<double> bins(kBins);
    for (const auto& [start, end] : spans_) {
      for (std::uint64_t from = start - origin, to = 0; from < end - origin; from = to) {
        to = from + std::min(end - origin - from, step - from % step);
        bins[from / step] += static_cast<double>(to - from) / static_cast<double>(step);
      }
    }
    for (double& share : bins) share = std::round(1e3 * share) / 1e3;
    return bins;
  }

 private:
  std::vector<std::pair<std::uint64_t, std::uint64_t>> spans_;
};

struct DeviceUse {
  Coverage busy, compute, copy;
  std::map<std::string_view, Coverage> directions;

  /// With every copy hidden, the GPU would still be busy for its computing, or for the copies in one
  /// direction, which share a link.
  std::uint64_t most_gain() const {
    std::uint64_t least = compute.total();
    for (const auto& [name, direction] : directions) least = std::max(least, direction.total());
    return busy.total() - least;
  }
};

/// For each GPU that a process of `trace` used: when it computed, copied and idled.
Json gpu_use(const Trace& trace, const File& process) {
  std::map<std::uint32_t, DeviceUse> devices;
  for (const Event& event : process.events) {
    if (!event.is_on_gpu() || event.start == 0) continue;
    DeviceUse& use = devices[event.device];
    use.busy.add(event);
    (event.kind == Kind::copy ? use.copy : use.compute).add(event);
    const std::string_view name = process.texts[event.name];
    if (event.kind == Kind::copy) use.directions[name.substr(0, name.find(','))].add(event);
  }

  const auto us = [](std::uint64_t ns) { return static_cast<double>(ns) / 1e3; };
  Json all = Json::array();
  for (const auto& [device, use] : devices) {
    const std::uint64_t start = use.busy.start(), span = use.busy.end() - start, busy = use.busy.total();
    const std::uint64_t compute = use.compute.total(), copy = use.copy.total(), step = span / kBins + 1;
    all.push_back({{"device", device},
                   {"name", gpu_name(process, device)},
                   {"start_us", us(start - trace.start)},
                   {"span_us", us(span)},
                   {"busy_us", us(busy)},
                   {"idle_us", us(span - busy)},
                   {"compute_us", us(compute)},
                   {"copy_us", us(copy)},
                   {"overlap_us", us(compute + copy - busy)},
                   {"most_gain_from_hiding_copies_us", us(use.most_gain())},
                   {"over_time",
                    {{"step_us", us(step)},
                     {"compute", use.compute.shares(start, step)},
                     {"copy", use.copy.shares(start, step)}}}});
  }
  return all;
}

void add_gaps(Json& gpus, const SampledProcess& process, std::uint64_t origin) {
  const std::vector<IdleGap> gaps = longest_gaps(process);
  for (Json& gpu : gpus) {
    Json& rows = gpu["longest_gaps"] = Json::array();
    for (const IdleGap& gap : gaps) {
      if (gpu["device"] == gap.device) rows.push_back(gap_json(gap, *process.traced, origin));
    }
  }
}

constexpr std::size_t kMostSamples = 600;

struct SensorUnit {
  const char *sensor, *key;
  double scale;
};
constexpr std::array kSensorUnits{SensorUnit{sensor::kMilliwatts, "power_w", 1e-3},
                                  SensorUnit{sensor::kSmMhz, "sm_clock_mhz", 1},
                                  SensorUnit{sensor::kMemoryMhz, "memory_clock_mhz", 1},
                                  SensorUnit{sensor::kMemoryBytes, "memory_bytes", 1}};

Json readings_of(const std::vector<Event>& samples, double scale, std::uint64_t origin) {
  const auto value = [scale](const Event& sample) { return scale * static_cast<double>(sample.amount); };
  const auto [least, most] = std::ranges::minmax(samples, {}, &Event::amount);
  double sum = 0;
  for (const Event& sample : samples) sum += value(sample);
  Json points = Json::array();
  for (std::size_t i = 0; i < samples.size(); i += samples.size() / kMostSamples + 1)
    points.push_back({static_cast<double>(samples[i].start - origin) / 1e9, value(samples[i])});
  return {{"min", value(least)},
          {"mean", sum / static_cast<double>(samples.size())},
          {"max", value(most)},
          {"samples", std::move(points)}};
}

/// Nothing unless the counter stepped, which a very short program may not see.
std::optional<double> joules_of(const SensorSeries& series) {
  const auto found = series.samples.find(sensor::kMillijoules);
  if (found == series.samples.end() || found->second.back().amount <= found->second.front().amount) return {};
  return 1e-3 * static_cast<double>(found->second.back().amount - found->second.front().amount);
}

void add_sensors(Json& summary, const Trace& trace) {
  std::optional<double> total;
  Json all = Json::array();
  for (const SensorSeries& series : trace.sensors) {
    const std::optional<double> joules = joules_of(series);
    if (joules) total = total.value_or(0) + *joules;
    Json json{{"gpu", series.gpu}, {"energy_j", or_null(joules)}};
    for (const auto& [sensor, key, scale] : kSensorUnits) {
      const auto samples = series.samples.find(sensor);
      json[key] = samples == series.samples.end() ? Json() : readings_of(samples->second, scale, trace.start);
    }
    all.push_back(std::move(json));
  }
  summary["energy_j"] = or_null(total);
  summary["sensors"] = std::move(all);
}

/// Added over the ranks. One that any of them lacks has no value.
void add_cpu_counters(Json& summary, const Trace& trace) {
  Json counts = Json::object(), missing = Json::object();
  for (const File& launcher : trace.launchers) {
    for (const Event& event : launcher.events) {
      if (event.kind != Kind::cpu_counter) continue;
      const std::string& name = launcher.texts[event.name];
      if (event.note != 0) missing[name] = launcher.texts[event.note];
      counts[name] =
          missing.contains(name) ? Json() : Json(counts.value(name, std::uint64_t{0}) + event.amount);
    }
  }
  summary["cpu_counters"] = std::move(counts);
  summary["missing_cpu_counters"] = std::move(missing);
}

std::uint64_t dropped_by(const File& file) {
  std::uint64_t dropped = 0;
  for (const Event& fact : file.facts) dropped += file.texts[fact.name] == fact::kDropped ? fact.amount : 0;
  return dropped;
}

bool used_cuda(const Trace& trace) {
  return std::ranges::any_of(trace.processes,
                             [](const File& process) { return process.amount(fact::kCuda).has_value(); });
}

std::vector<std::string> notes_on(const Trace& trace) {
  std::vector<std::string> notes;
  const auto add = [&notes](const std::string& note) { add_once(notes, note); };
  for (const File& launcher : trace.launchers) {
    const auto rank = launcher.amount(fact::kRank);
    const std::string who = rank ? fmt::format("rank {}", *rank) : "the program";
    if (const std::string failure = launcher.note(fact::kFailure); !failure.empty()) add(who + " " + failure);
    if (!launcher.ended) add(who + " is still running, or tilesmith was killed");
  }
  if (!used_cuda(trace)) add("no process used CUDA");
  for (const File& process : trace.processes) {
    if (!process.ended) add(process_label(process) + " ended abruptly, so its last records may be missing");
    if (const std::uint64_t dropped = dropped_by(process); dropped > 0)
      add(fmt::format("{}: {} records were lost, or were of work that had not ended", process_label(process),
                      dropped));
    const auto allocates_managed = [](const std::string& text) {
      return text.ends_with("allocManaged") || text == "cuMemAllocManaged";
    };
    if (const std::string why = process.note(fact::kNoPaging);
        !why.empty() && std::ranges::any_of(process.texts, allocates_managed))
      add("this system does not report the faults and migrations of unified memory: " + why);
  }
  for (const std::vector<File>* files : {&trace.launchers, &trace.processes}) {
    for (const File& file : *files) {
      for (const Event& fact : file.facts) {
        if (file.texts[fact.name] == fact::kWarning) add(file.texts[fact.note]);
      }
    }
  }
  return notes;
}

}  // namespace

Json summarize(const Trace& trace) {
  std::uint64_t wall = 0;
  for (const File& launcher : trace.launchers)
    wall = std::max(wall, launcher.amount(fact::kWall).value_or(0));
  Json summary{{"trace", trace.folder.string()},
               {"command", trace.launchers.empty() ? "" : trace.launchers.front().note(fact::kProgram)},
               {"wall_us", static_cast<double>(wall > 0 ? wall : trace.end - trace.start) / 1e3},
               {"used_cuda", used_cuda(trace)},
               {"notes", notes_on(trace)}};
  const Json tables = tables_of(trace.processes);
  summary.update(tables);
  const HostStacks stacks(trace);
  summary["processes"] = Json::array();
  for (const File& process : trace.processes) {
    Json json{{"label", process_label(process)},
              {"host", process.note(fact::kHost)},
              {"pid", or_null(process.amount(fact::kPid))},
              {"rank", or_null(process.amount(fact::kRank))},
              {"complete", process.ended && dropped_by(process) == 0},
              {"gpus", gpu_use(trace, process)}};
    if (const SampledProcess* sampled = stacks.of(process)) add_gaps(json["gpus"], *sampled, trace.start);
    json.update(trace.processes.size() == 1 ? tables : tables_of({&process, 1}));
    summary["processes"].push_back(std::move(json));
  }
  if (!stacks.processes().empty()) summary["flame_graphs"] = flame_graphs(stacks);
  add_sensors(summary, trace);
  add_cpu_counters(summary, trace);
  if (std::optional<Json> found = values::summarize(trace)) summary["values"] = *std::move(found);
  return summary;
}

}  // namespace tilesmith::trace
