#include "tracer/reports/flame_graph.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"

namespace tilesmith::trace {
namespace {

constexpr std::size_t kMostFlameGraphs = 32;

/// A function that takes less than this share of a graph would be too narrow to see.
constexpr double kNarrowestFlame = 0.001;

struct Flame {
  std::uint64_t total = 0, waiting = 0;
  std::string_view place;
  std::map<std::string_view, Flame> callees;
};

Flame flame_of(const SampledProcess& process, Language language) {
  std::map<const StackFrame*, std::pair<std::uint64_t, std::uint64_t>> times;
  for (const auto& [thread, spans] : process.threads) {
    if (thread.second != language) continue;
    for (const StackSpan& span : spans) {
      times[span.innermost].first += span.end - span.start;
      times[span.innermost].second += span.is_waiting ? span.end - span.start : 0;
    }
  }
  Flame root;
  for (const auto& [innermost, time] : times) {
    root.total += time.first;
    Flame* flame = &root;
    for (const StackFrame* frame : path_to(innermost)) {
      flame = &flame->callees[frame->function];
      flame->total += time.first;
      flame->waiting += time.second;
      flame->place = flame->place.empty() ? frame->place : std::min(flame->place, frame->place);
    }
  }
  return root;
}

void add_callees(Json& rows, const Flame& caller, int depth, double least) {
  for (const auto& [function, flame] : caller.callees) {
    if (static_cast<double>(flame.total) < least) continue;
    rows.push_back({{"function", shorten(function, 200)},
                    {"file", flame.place.substr(0, flame.place.rfind(':'))},
                    {"depth", depth},
                    {"total_us", static_cast<double>(flame.total) / 1e3},
                    {"waiting_us", static_cast<double>(flame.waiting) / 1e3}});
    add_callees(rows, flame, depth + 1, least);
  }
}

}  // namespace

Json flame_graphs(const HostStacks& stacks) {
  struct Graph {
    const SampledProcess* process;
    Language language;
    Flame root;
  };
  std::vector<Graph> graphs;
  for (const SampledProcess& process : stacks.processes()) {
    for (const Language language : {Language::python, Language::native}) {
      if (Flame root = flame_of(process, language); root.total > 0)
        graphs.push_back({&process, language, std::move(root)});
    }
  }
  std::ranges::stable_sort(graphs, std::greater(), [](const Graph& graph) {
    return graph.process->traced != nullptr ? UINT64_MAX : graph.root.total;
  });
  Json all = Json::array();
  for (std::size_t i = 0; i < std::min(graphs.size(), kMostFlameGraphs); ++i) {
    const auto total = static_cast<double>(graphs[i].root.total);
    Json rows = Json::array();
    add_callees(rows, graphs[i].root, 0, kNarrowestFlame * total);
    all.push_back({{"process", graphs[i].process->label},
                   {"language", language_name(graphs[i].language)},
                   {"total_us", total / 1e3},
                   {"frames", std::move(rows)}});
  }
  return all;
}

}  // namespace tilesmith::trace
