#include "search/recordings/other_tuners.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "search/recordings/measurements.hpp"

namespace tilesmith {
namespace {

Trial read_cache_entry(const Field& entry, const std::vector<std::string>& names) {
  Trial trial{.candidate = {.names = names}};
  for (const std::string& name : names) trial.candidate.values.push_back(entry.at(name).as_value());
  trial.compile_s = read_seconds(entry, "compile_time", 1e3);
  // Later versions put a failure's name beside the time.
  const auto error = entry.find("__error__");
  read_outcome(error && error->is_string() ? *error : entry.at("time"), 1e3, trial);
  if (trial.status != Status::ok) return trial;
  for (const auto& [name, value] : entry.json().items()) {
    const bool is_a_time = name == "time" || name.ends_with("_time") || name == kTimeMetric;
    if (value.is_number() && !is_a_time && !contains(names, name))
      add_measurement(trial.metrics, name, value.get<double>(), "");
  }
  return trial;
}

Status status_of_ktt(const std::string& name) {
  if (name == "CompilationFailed") return Status::compile_failed;
  if (name == "ValidationFailed") return Status::wrong;
  return name == "DeviceLimitsExceeded" ? Status::pruned : Status::launch_failed;
}

struct ScannedText {
  std::string text;                ///< With null for the numbers that JSON lacks.
  int depth = 0;                   ///< At its end.
  std::size_t last_entry_end = 0;  ///< Of the last whole value that lies in a member of the root.
};

ScannedText scan_json(std::string_view text) {
  constexpr int kDeepest = 64;
  ScannedText scanned;
  scanned.text.reserve(text.size());
  for (std::size_t at = 0, end = 1; at < text.size(); at = end++) {
    const char letter = text[at];
    if (letter == '"') {
      for (; end < text.size() && text[end] != '"'; ++end) end += text[end] == '\\' ? 1 : 0;
      end = std::min(end + 1, text.size());
    }
    std::string_view token = text.substr(at, end - at);
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (letter != word.front() || !text.substr(at).starts_with(word)) continue;
      end = at + word.size();
      token = "null";
    }
    scanned.text += token;
    if ((letter == '{' || letter == '[') && ++scanned.depth > kDeepest)
      throw InputError(fmt::format("nested over {} levels", kDeepest));
    if ((letter == '}' || letter == ']') && --scanned.depth == 2)
      scanned.last_entry_end = scanned.text.size();
  }
  return scanned;
}

}  // namespace

void read_kernel_tuner(const Field& root, Recording& recording) {
  const auto names = transformed(root.at("tune_params_keys").items(), &Field::as_string);
  if (const auto device = root.find("device_name");
      device && device->is_string() && !device->as_string().empty())
    recording.device.name = device->as_string();
  recording.problems.emplace_back().trials = transformed(
      root.at("cache").members(), [&](const Field& entry) { return read_cache_entry(entry, names); });
}

void read_ktt(const Field& root, Recording& recording) {
  const Field metadata = root.at("Metadata");
  const double unit_us = read_time_unit(metadata.at("TimeUnit"));
  if (const std::string device = metadata.string_or("Device", ""); !device.empty())
    recording.device.name = device;
  for (const Field& result : root.at("Results").items()) {
    const std::string kernel = result.string_or("KernelName", "");
    auto problem = std::ranges::find(recording.problems, kernel, &Recording::Problem::name);
    if (problem == recording.problems.end()) problem = recording.problems.insert(problem, {.name = kernel});
    Trial& trial = problem->trials.emplace_back();
    for (const Field& param : result.at("Configuration").items()) {
      trial.candidate.names.push_back(param.at("Name").as_string());
      trial.candidate.values.push_back(param.at("Value").as_value());
    }
    for (const Field& launch : result.items_of("ComputationResults"))
      trial.compile_s += read_seconds(launch, "CompilationOverhead", unit_us);
    if (const std::string status = result.at("Status").as_string(); status != "Ok") {
      trial.fail(status_of_ktt(status), status);
    } else {
      trial.set_samples({read_time_us(result.at("TotalDuration"), unit_us)});
    }
  }
  if (recording.problems.size() == 1) recording.problems.front().name.clear();
}

double read_time_unit(const Field& unit) {
  const std::string name = unit.as_choice({"seconds", "milliseconds", "microseconds", "nanoseconds"},
                                          {{"miliseconds", "milliseconds"},
                                           {"s", "seconds"},
                                           {"ms", "milliseconds"},
                                           {"us", "microseconds"},
                                           {"µs", "microseconds"},
                                           {"ns", "nanoseconds"}});
  return name == "seconds" ? 1e6 : name == "milliseconds" ? 1e3 : name == "microseconds" ? 1 : 1e-3;
}

double read_time_us(const Field& time, double unit_us) {
  const double time_us = time.as_number() * unit_us;
  if (!(time_us > 0) || !std::isfinite(time_us)) time.fail("expected a time above 0");
  return time_us;
}

double read_seconds(const Field& table, const std::string& key, double unit_us) {
  const auto field = table.find(key);
  return field && !field->json().is_null() ? std::max(0.0, field->as_number()) * unit_us / 1e6 : 0;
}

void read_outcome(const Field& time, double unit_us, Trial& trial) {
  constexpr double kStandsForFailure = 1e20;  // In old caches.
  if (time.is_string()) {
    const std::string error = time.as_string();
    if (error.find_first_not_of("0123456789.,eE+- ") == std::string::npos)
      time.fail("expected a time without quotes, or the name of a failure");
    trial.fail(error == "CompilationFailedConfig" ? Status::compile_failed
               : error == "InvalidConfig"         ? Status::pruned
                                                  : Status::launch_failed,
               error);
  } else if (time.json().is_null() || time.as_number() >= kStandsForFailure) {
    trial.fail(Status::launch_failed, "it has no time in the recording");
  } else {
    trial.set_samples({read_time_us(time, unit_us)});
  }
}

Json parse_tolerantly(const std::string& text) {
  ScannedText scanned = scan_json(text);
  if (text.find("\"tune_params_keys\"") == std::string::npos) return Json::parse(scanned.text);

  // The cache is the root's last member. One that was closed by hand may keep its last comma.
  const bool only_closes =
      scanned.text.find_first_not_of(",} \t\r\n", scanned.last_entry_end) == std::string::npos;
  if ((scanned.depth > 0 || only_closes) && scanned.last_entry_end > scanned.text.find("\"cache\""))
    scanned.text.replace(scanned.last_entry_end, std::string::npos, "}}");
  // It has a key for each entry, and keeping those in order takes quadratic time.
  return nlohmann::json::parse(scanned.text);
}

}  // namespace tilesmith
