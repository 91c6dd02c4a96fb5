#include "tracer/reports/library_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/base/lists.hpp"

namespace tilesmith::trace {
namespace {

struct Total {
  std::uint64_t count = 0, time = 0;

  void add(const Event& event) {
    ++count;
    time += event.duration();
  }
};

struct CallTally {
  Total on_host, on_gpu;
  std::map<std::string_view, Total> work;
};

using CallTallies = std::map<std::pair<std::string_view, std::string_view>, CallTally>;

/// Work belongs to the library call during which its thread gave it to the GPU.
void tally_calls(const File& process, CallTallies& tallies) {
  std::map<std::pair<TextId, TextId>, CallTally*> by_ids;
  std::unordered_map<std::uint32_t, std::vector<std::pair<const Event*, CallTally*>>> by_thread;
  for (const Event& event : process.events) {
    if (event.kind != Kind::library_call) continue;
    CallTally*& tally = by_ids[{event.name, event.note}];
    if (tally == nullptr) tally = &tallies[{process.texts[event.name], process.texts[event.note]}];
    tally->on_host.add(event);
    by_thread[event.lane].emplace_back(&event, tally);
  }
  if (by_thread.empty()) return;

  std::unordered_map<std::uint32_t, CallTally*> by_correlation;
  for (const Event& event : process.events) {
    if (event.kind != Kind::call || event.correlation == 0) continue;
    const auto& ranges = by_thread[event.lane];
    const std::uint64_t middle = event.start + event.duration() / 2;
    const auto later =
        std::ranges::upper_bound(ranges, middle, {}, [](const auto& range) { return range.first->start; });
    if (later != ranges.begin() && middle <= std::prev(later)->first->end)
      by_correlation[event.correlation] = std::prev(later)->second;
  }
  for (const Event& event : process.events) {
    const auto owner = event.is_on_gpu() ? by_correlation.find(event.correlation) : by_correlation.end();
    if (owner == by_correlation.end()) continue;
    owner->second->on_gpu.add(event);
    owner->second->work[process.texts[event.name]].add(event);
  }
}

std::string plain_text(const Json& value) {
  if (value.is_array())
    return fmt::format("{}", fmt::join(transformed(value, plain_text), value[0].is_string() ? "+" : "x"));
  return value.is_string() ? value.get<std::string>() : json_text(value);
}

/// "cublasSgemm_v2 f32 m=64 n=8 k=32 transa=t", with what tells most calls apart.
std::string call_label(std::string_view function, const Json& arguments) {
  std::string label(function);
  const auto text_at = [&](const char* key) {
    return arguments.contains(key) ? plain_text(arguments[key]) : "";
  };
  if (const std::string operation = text_at("operation");
      function == "cudnnBackendExecute" && !operation.empty())
    label += ' ' + operation;
  for (const char* key : {"type", "a_type", "x_type"}) {
    if (arguments.contains(key)) label += ' ' + (text_at("compute") == "tf32" ? "tf32" : text_at(key));
  }
  for (const auto& [key, usual] :
       std::initializer_list<std::pair<const char*, const char*>>{{"m", ""},
                                                                  {"n", ""},
                                                                  {"k", ""},
                                                                  {"batch_count", "1"},
                                                                  {"transa", "n"},
                                                                  {"transb", "n"},
                                                                  {"x", ""},
                                                                  {"w", ""},
                                                                  {"stride", "1x1"},
                                                                  {"epilogue", ""},
                                                                  {"failed_with", ""}}) {
    if (arguments.contains(key) && text_at(key) != usual) label += fmt::format(" {}={}", key, text_at(key));
  }
  return label;
}

const char* library_of_function(std::string_view function) {
  return function.starts_with("cublasLt") ? "cuBLASLt" : function.starts_with("cublas") ? "cuBLAS" : "cuDNN";
}

}  // namespace

Json call_arguments(const std::string& note) {
  constexpr std::size_t kLongestNote = 1 << 12;  // Which also bounds how deeply it nests.
  Json arguments =
      note.size() > kLongestNote ? Json() : Json::parse(note, nullptr, /*allow_exceptions=*/false);
  const auto is_empty_list = [](const Json& value) { return value.is_array() && value.empty(); };
  const auto is_plain = [&](const Json& value) {
    return !value.is_object() && !is_empty_list(value) && std::ranges::none_of(value, &Json::is_structured);
  };
  return arguments.is_object() && std::ranges::all_of(arguments, is_plain) ? arguments : Json::object();
}

Json library_table(std::span<const File> processes) {
  CallTallies tallies;
  for (const File& process : processes) tally_calls(process, tallies);
  std::uint64_t on_gpu = 0;
  for (const auto& [call, tally] : tallies) on_gpu += tally.on_gpu.time;

  const auto us = [](std::uint64_t ns) { return static_cast<double>(ns) / 1e3; };
  const auto longest_first = [](std::vector<Json> rows, const char* key) {
    std::ranges::stable_sort(rows, std::greater(), [key](const Json& row) { return row[key].get<double>(); });
    return rows;
  };
  std::vector<Json> rows;
  for (const auto& [call, tally] : tallies) {
    std::vector<Json> work;
    for (const auto& [name, total] : tally.work)
      work.push_back({{"name", name}, {"count", total.count}, {"total_us", us(total.time)}});
    const Json arguments = call_arguments(std::string(call.second));
    rows.push_back({{"name", call_label(call.first, arguments)},
                    {"library", library_of_function(call.first)},
                    {"function", call.first},
                    {"arguments", arguments},
                    {"count", tally.on_host.count},
                    {"share", on_gpu > 0 ? us(tally.on_gpu.time) / us(on_gpu) : 0.0},
                    {"total_us", us(tally.on_gpu.time)},
                    {"mean_us", us(tally.on_gpu.time) / static_cast<double>(tally.on_host.count)},
                    {"host_us", us(tally.on_host.time)},
                    {"kernels", longest_first(std::move(work), "total_us")}});
  }
  return longest_first(longest_first(std::move(rows), "host_us"), "total_us");
}

}  // namespace tilesmith::trace
